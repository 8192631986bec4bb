"""Checks what the lab observes of a command beside its time: its footprint, and its profile."""

from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

from bytelab.doctor.verify.findings import Ended, Finding, judged
from bytelab.doctor.verify.runs import PROGRAM, carry_out, own_cell, plan_of, users_cell, work
from bytelab.execute.processes.running import why_unwatchable
from bytelab.install import lab
from bytelab.perf.access import probe_perf
from bytelab_analysis.model import Footprint
from bytelab_analysis.profiles.load import Profile, Profiles

_PROFILED_MS = 500
_SIDE_LOOPS = 3_000_000  # many periods of sampling, so that the two cannot fall into step
_FEWEST_SAMPLES = 100
_HOT_SHARE, _SHARE_ERROR = 0.75, 0.15


def check_watching(folder: Path) -> Iterator[Finding]:
    if why := why_unwatchable():
        raise Ended("not checked", f"{why}; see the row for ptrace above")
    for name in ("input", "untouched"):
        (folder / name).write_text(name)
    cell = users_cell("files", work(read="input", write="output"), folder)
    yield judge_footprint(carry_out(plan_of([cell]), folder).samples[0].footprint or Footprint())


def judge_footprint(footprint: Footprint) -> Finding:
    ours = {PROGRAM, "input", "output", "untouched"}
    lists = {"ran": footprint.executed, "read": footprint.read, "wrote": footprint.written}
    seen = ", ".join(
        f"{verb} {' and '.join(sorted(ours & {Path(path).name for path in paths})) or 'nothing'}"
        for verb, paths in lists.items()
    )
    seen += f"; unseen: {footprint.unseen}" if footprint.unseen else ""
    expected = f"ran {PROGRAM}, read input, wrote output"
    return judged("watching", seen == expected, seen, expected)


def check_profile(folder: Path) -> Iterator[Finding]:
    if not (access := probe_perf(lab.tool_path())).recording:
        raise Ended("not checked", f"{access.reason}; {access.remedy}")
    cell = own_cell("loops", work(loops=3 * _SIDE_LOOPS, side_loops=_SIDE_LOOPS, time=_PROFILED_MS))
    plan = plan_of([replace(cell, profile=True)])
    plan.profile = True
    profiles = Profiles(carry_out(plan, folder))
    if not profiles.all:
        raise Ended("FAILED", profiles.why_no_stacks(cell.experiment, cell.name))
    yield judge_profile(profiles.all[0])


def judge_profile(profile: Profile) -> Finding:
    """Interrupts take a share of their own, so the two loops are set against each other alone."""
    expected = "hot_loop is on top, with about three times the share of side_loop"
    top = profile.stacks.top_functions(3)
    seen = ", ".join(f"{name} {share:.0%}" for name, share in top)
    seen += f", of {profile.samples} samples of {profile.event}"
    if (profile.samples or 0) < _FEWEST_SAMPLES:
        remedy = "too few to decide; see kernel.perf_event_max_sample_rate, or try it when idle"
        return Finding("profile", "not judged", f"{seen}; {remedy}", expected)
    hot, side = map(profile.stacks.own_share, ("hot_loop", "side_loop"))
    right = top[0][0] == "hot_loop" and abs(hot / (hot + side) - _HOT_SHARE) < _SHARE_ERROR
    return judged("profile", right, seen, expected)
