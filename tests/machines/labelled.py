"""Runs the lab inside a machine, and notes in `keepers` which cell each keeper's process ran.

That is all that the lab is asked. Where the processes then ran is for the kernel's trace to say.
"""

from dataclasses import replace
from pathlib import Path

from bytelab.driver import start_run
from bytelab.execute.executor import Executor
from bytelab.experiments import catalogue
from bytelab.plan import build_plan

_stage, _start = Executor.stage, Executor.start


def stage(self, cell, trial):
    launch, facts = _stage(self, cell, trial)
    return replace(launch, env=launch.env | {"LABEL": trial.id}), facts


def start(self, launch):
    running = _start(self, launch)
    if "LABEL" in launch.env:
        with open("keepers", "a") as keepers:
            print(running.keeper.pid, launch.env["LABEL"], file=keepers)
    return running


Executor.stage, Executor.start = stage, start


def needs_many_cpus():
    """A test for `keep`. Of an experiment's cells that use CPUs alike, it takes only the first."""
    seen = {}

    def keep(cell):
        tasks = cell.params.get("threads") or cell.params.get("clients", 1)
        is_first = seen.setdefault((cell.experiment, cell.placement, tasks), cell) is cell
        return is_first and (cell.placement != "auto" or tasks > 1)

    return keep


def run(*names, cpus=(), keep=lambda cell: True):
    """One round of some experiments, without the report, which an emulator is slow to draw."""
    definitions = [
        replace(each, cells=cells)
        for each in catalogue.resolve(names)
        if (cells := [(cell, tier) for cell, tier in each.cells if keep(cell)])
    ]
    plan = build_plan(definitions, rounds=1)
    plan.cpus, plan.profile = list(cpus), False
    start_run(plan, Path("run"))
