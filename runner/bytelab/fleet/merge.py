"""One report of whatever the machines left, which names each one that let the fleet down."""

from collections.abc import Sequence
from pathlib import Path

from bytelab.fleet.jobs import Job
from bytelab.privacy import scrub
from bytelab.terminal.console import print_table
from bytelab_analysis.errors import InputError
from bytelab_analysis.report import render_report
from bytelab_analysis.rundir import MANIFEST, Run, load_run, write_json


def merge(jobs: Sequence[Job], fleet: Path) -> int:
    """Returns the exit status."""
    runs, rows = [], []
    for job in jobs:
        run = _collect(job, fleet)
        runs += [run] if run and run.samples else []
        cpu = run.manifest.get("machine", {}).get("cpu", {}).get("model", "") if run else ""
        rows.append([job.label, job.id, job.state.name if job.id else "", cpu, job.problem or "ok"])
    write_json(fleet / "fleet.json", {"jobs": jobs})
    print_table(["run", "job", "state", "CPU", "result"], rows)
    notices = [f"{job.label}: {scrub(job.problem)}" for job in jobs if job.problem]
    print(f"\nFleet:  {fleet}")
    if runs:
        render_report(runs, fleet / "report", notices)
        print(f"Report: {fleet / 'report/index.html'}")
    else:
        print("No machine measured anything, so there is no report.")
    return int(bool(notices))


def _collect(job: Job, fleet: Path) -> Run | None:
    """The run decides whether the job went well; Slurm's state only explains why not."""
    path, log = job.run_path(fleet), job.log_path(fleet)
    ending = job.problem or f"the job ended as {job.state}"
    if not (path / MANIFEST).exists():
        if log.exists():
            last = log.read_text(errors="replace").strip().rpartition("\n")[2][:300]
            job.problem = f"no run: {ending}; {log.relative_to(fleet)} ends with: {last}"
        elif job.state.name == "FAILED":
            job.problem = f"no run and no log: {ending}; can the node write to --out?"
        else:
            job.problem = f"no run: {ending}"
        return None
    try:
        run = load_run(path)
    except InputError as error:
        job.problem = f"{ending}, and its run cannot be read: {error}"
        return None
    if run.partial:
        job.problem = f"partial: {ending}; samples kept: {len(run.samples):,}"
    elif run.failed:
        job.problem = f"some trials failed; see {log.relative_to(fleet)}"
    else:
        job.problem = ""
    return run
