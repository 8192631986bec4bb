"""Plans a gate and carries it out as one run, whose two targets are the builds."""

import os
from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

from bytelab import lab
from bytelab.driver import start_run
from bytelab.execute.executor import Executor
from bytelab.experiments.expand import Definition
from bytelab.gate.builds import Tree
from bytelab.gate.judge import LOOKS, SCREENING_ROUNDS, next_trials
from bytelab.gate.schedule import HEAD, SIDES, pairs
from bytelab.manifest import program_hashes
from bytelab.plan import build_plan
from bytelab.session import Session
from bytelab.targets import NativeTarget, Target
from bytelab_analysis.model import Plan
from bytelab_analysis.rundir import Run


def plan_gate(definitions: Sequence[Definition], seed: int | None, cpus: list[int]) -> Plan:
    """No searches and no A/A controls: every cell is compared with itself in the other build."""
    plan = build_plan(definitions, 1, seed, SIDES)
    plan.experiments = [replace(experiment, search=0) for experiment in plan.experiments]
    plan.cells = [cell for cell in plan.cells if not cell.control]
    plan.rounds, plan.cpus = LOOKS[-1], cpus
    cells = [cell.id for cell in plan.cells]
    plan.trials = list(pairs(plan.seed, cells, range(SCREENING_ROUNDS), screen=True))
    return plan


def measure(plan: Plan, trees: dict[str, Tree], margin: float, path: Path) -> Run:
    programs = {side: tree.build() for side, tree in trees.items()}
    os.environ["BYTELAB_BIN"] = str(programs[HEAD])  # the build that the manifest describes

    def targets(plan: Plan, session: Session) -> list[Target]:
        return [_Build(side, trees[side], programs[side], plan, session) for side in SIDES]

    return start_run(plan, path, targets, partial(next_trials, margin=margin))


class _Build(NativeTarget):
    def __init__(self, side: str, tree: Tree, programs: Path, plan: Plan, session: Session) -> None:
        # A program that this build lacks must not be found in another one that is on PATH.
        tools = [f for f in lab.tool_path().split(os.pathsep) if not any(Path(f).glob("*.flags"))]
        search_path = os.pathsep.join([str(programs), *tools])
        # Both sides read the same scratch files: two copies would lie differently in memory.
        executor = Executor(search_path, session.scratch, plan.cpus, guard=session.guard)
        super().__init__(executor, side)
        self._facts = {"revision": tree.revision, "programs": program_hashes(plan, executor)}

    def describe(self, run: Path) -> dict[str, Any]:
        return super().describe(run) | self._facts
