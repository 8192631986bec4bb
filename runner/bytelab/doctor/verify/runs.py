"""Makes ordinary runs of tools/known-work, through the driver that every command uses."""

import itertools
from collections.abc import Sequence
from pathlib import Path

from bytelab.doctor.verify.findings import Ended
from bytelab.driver import start_run
from bytelab.experiments.expand import Definition
from bytelab.plan import build_plan
from bytelab.privacy.tokens import literal
from bytelab.run.rounds import FollowUp
from bytelab.run.sampling import next_trials
from bytelab_analysis.errors import InputError
from bytelab_analysis.model import Cell, Experiment, Plan
from bytelab_analysis.rundir import Run

PROGRAM = "known-work"
LOOP_INSTRUCTIONS = 3  # in one iteration


def work(**options: object) -> list[str]:
    """The words of one stage: `work(side_loops=5)` is `known-work --side-loops=5`."""
    return [PROGRAM, *(f"--{key.replace('_', '-')}={value}" for key, value in options.items())]


def own_cell(name: str, *stages: list[str]) -> Cell:
    """A cell that times itself, as the lab's workloads do."""
    return Cell("verify", name, {"name": name}, list(stages))


def users_cell(name: str, words: list[str], folder: Path) -> Cell:
    """A cell that is watched once and then timed from outside, as the commands of `measure` are."""
    cwd = literal(str(folder))
    return Cell("verify", name, {"name": name}, [words], "wall", cwd=cwd, placement="free")


def plan_of(cells: Sequence[Cell], rounds: int = 1, kernel: str = "", accel: str = "auto") -> Plan:
    """The first cell is the baseline."""
    experiment = Experiment("verify", "verify")
    definition = Definition(experiment, [(cell, "default") for cell in cells])
    plan = build_plan([definition], rounds, targets=[kernel] if kernel else [], controls=False)
    # Most checks need no clock. By this metric, a trial that a CPU quota throttles is still kept.
    plan.accel, plan.metric = accel, "peak_rss_bytes"
    return plan


def carry_out(plan: Plan, folder: Path, follow_up: FollowUp = next_trials) -> Run:
    """Saves the run in `folder`. The check ends if a trial failed, or if all were skipped."""
    paths = (folder / f"run-{number}" for number in itertools.count(1))
    path = next(path for path in paths if not path.exists())
    try:
        run = start_run(plan, path, follow_up=follow_up)
    except InputError as error:  # before a run begins, it names what the machine lacks
        raise Ended("FAILED" if path.exists() else "not checked", str(error)) from error
    for sample in run.samples:
        if sample.status in ("failed", "timeout"):
            raise Ended("FAILED", f"the trial of '{sample.cell}': {sample.reason}")
    if all(sample.status == "skipped" for sample in run.samples):
        raise Ended("not checked", run.samples[0].reason)
    return run
