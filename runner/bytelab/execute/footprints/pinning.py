"""Gives both sides of a pair one CPU, where every side was seen to need no more than one.

CPUs differ in what else they run, in their clock and in what their caches hold. A pair that shares
one shares all that, so its ratio is far less noisy and its verdict comes sooner.
"""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import replace

from bytelab.execute.processes.launch import Launch
from bytelab_analysis.model import Cell, Footprint, Plan, Trial

Side = tuple[str, str, str]  # an experiment, a cell's name and a target

# The first run after a move is a percent or two slower, which parts the sides of that round.
_ROUNDS_ON_ONE = 4


class Pinning:
    """The executors of a session share one. It pins nothing until it has been given a plan."""

    def __init__(self) -> None:
        self._sides: dict[str, set[Side]] = defaultdict(set)  # by experiment
        self._serial: dict[Side, bool] = {}
        self._decided: dict[str, tuple[int, bool]] = {}  # by experiment, for its latest round

    def expect(self, plan: Plan, saved: Mapping[Side, Footprint]) -> None:
        """`saved` has the footprints of a resumed run, whose settled cells are not watched anew."""
        if all(plan.kind_of(target).shares_host for target in plan.targets):
            for cell in plan.cells:
                sides = ((cell.experiment, cell.name, target) for target in plan.targets)
                self._sides[cell.experiment].update(sides)
        placed = {cell.experiment for cell in plan.cells if cell.placement != "free"}
        for experiment in placed:
            self._sides.pop(experiment, None)
        self._serial = {side: footprint.serial for side, footprint in saved.items()}

    def learn(self, cell: Cell, trial: Trial, serial: bool) -> None:
        side = cell.experiment, cell.name, trial.target
        self._serial[side] = serial and self._serial.get(side, True)

    def cpu_for(self, cell: Cell, trial: Trial, cpus: Sequence[int]) -> int | None:
        """The one of `cpus` that this trial's round shares, if it shares one."""
        number, pinned = self._decided.get(cell.experiment, (-1, False))
        if number != trial.round:  # what is learnt within a round must not part its sides
            sides = self._sides.get(cell.experiment, ())
            pinned = bool(sides) and all(self._serial.get(side) for side in sides)
            self._decided[cell.experiment] = trial.round, pinned
        return cpus[trial.round // _ROUNDS_ON_ONE % len(cpus)] if pinned else None


def on_one_cpu(launch: Launch, cpu: int) -> Launch:
    """Pins the command alone. What its `setting` runs first keeps every CPU."""
    stages = [replace(stage, cpus=[cpu]) for stage in launch.stages]
    return replace(launch, stages=stages, keeper_cpu=cpu)
