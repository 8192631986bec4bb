"""Gets the stacks of each side: from the run's perf pass if that has them, else by recording."""

from collections.abc import Mapping
from pathlib import Path

from bytelab.perf.access import ALLOW
from bytelab.perf.budget import Job
from bytelab.perf.profiler import reason_for, record_jobs
from bytelab.perf.sampler import Sampler
from bytelab_analysis.causes.finding import Evidence
from bytelab_analysis.perf.layout import CellProfile, file_stem
from bytelab_analysis.profiles import Profiles
from bytelab_analysis.profiles.load import profile_in
from bytelab_analysis.rundir import Run

Key = tuple[str, str, str]  # an experiment, a planned cell's name, and a target

_USER_ONLY = f"perf saw user space only. For the time in each system call, {ALLOW}."


def add_stacks(
    run: Run, jobs: Mapping[Key, Job], evidence: Mapping[Key, Evidence], folder: Path
) -> None:
    """New stacks are written to `folder`, which must last as long as the evidence is read."""
    saved = Profiles(run)
    for key in jobs:
        evidence[key].profiles = saved.select(*key)
    lacking = {folder / file_stem(*key): key for key in jobs if not evidence[key].profiles}
    recorded = record_jobs({stem: jobs[key] for stem, key in lacking.items()}, Sampler(), True)
    notes: dict[Key, str] = {}
    for stem, key in lacking.items():
        if isinstance(stages := recorded[stem], Exception):
            notes[key] = f"No functions: {reason_for(jobs[key][0], stages)}."
        else:
            evidence[key].profiles = [profile_in(folder, CellProfile(*key), s) for s in stages]
    for key in jobs:
        if any(profile.user_only for profile in evidence[key].profiles):
            notes[key] = _USER_ONLY
    if not (run.plan.kind == "measure" and run.plan.profile):  # whose own notice has the remedy
        for key, note in notes.items():
            evidence[key].notes.append(note)
