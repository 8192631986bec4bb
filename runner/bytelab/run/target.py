"""What a run needs of a place where trials run. `bytelab.targets` has the kinds."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any, Protocol, cast, runtime_checkable

from bytelab.execute.executor import Executor
from bytelab.execute.throttling import Throttling
from bytelab.execute.turns.batches import run_side_by_side
from bytelab.run.layout_sets import over_layouts
from bytelab_analysis.model import Cell, Sample, Trial

Batch = Sequence[tuple[Cell, Trial]]  # one round's trials on one machine, in the plan's order
# Is told how many cells have been counted and are left, and the experiment that each guest is at.
CountListener = Callable[[int, int, Sequence[str]], None]


class Target(Protocol):
    name: str

    def describe(self, run: Path) -> dict[str, Any]:
        """Returns its entry in the manifest, with at least "accel", and saves its kernel's config.

        A run resumes only if the entry is unchanged. The config goes to RUN/kernels/NAME.config.
        """

    def run(self, trials: Batch, run: Path) -> Iterator[list[Sample]]:
        """Runs one round, which for a guest is one boot. Yields each trial's samples as it ends.

        A kernel's target also runs the trials of that kernel's other environments.
        Every trial yields something: those lost with a guest are `failed` or `timeout`.
        """

    def profile(self, cells: Sequence[Cell], run: Path) -> Iterator[Cell]:
        """Makes the perf pass. Adds to RUN/profiles/, and yields each cell as it ends."""


@runtime_checkable
class SharesHost(Target, Protocol):
    """What a target must also have if its kind shares the host, to take turns with the others."""

    executor: Executor

    def as_run(self, cell: Cell) -> Cell:
        """Returns a planned cell with whatever this target must change in it."""


@runtime_checkable
class HasLayouts(Protocol):
    """A target whose code can be put at other addresses."""

    def layouts_of(self, round_number: int) -> range:
        """Returns the layouts that one sample of this round covers."""

    def arrange(self, layout: int) -> None: ...


@runtime_checkable
class Counts(Protocol):
    """A target whose samples come only when a boot has ended, and that tells how it is going."""

    def follow(self, listener: CountListener) -> None: ...


def run_batch(
    targets: Mapping[str, Target], run: Path, throttling: Throttling, batch: Batch
) -> Iterator[list[Sample]]:
    """Runs a batch on its target. Only targets that share a machine are ever in one batch."""
    if not isinstance(first := targets[batch[0][1].target], SharesHost):
        return throttling.of_guest(first.run(batch, run))
    movable = [target for target in targets.values() if isinstance(target, HasLayouts)]
    if not (movable and (layouts := movable[0].layouts_of(batch[0][1].round))):
        return _run_once(targets, run, batch)

    def run_in(layout: int) -> Iterator[list[Sample]]:
        for target in movable:
            target.arrange(layout)
        return _run_once(targets, run, batch[:: -1 if layout % 2 and len(layouts) > 1 else 1])

    return over_layouts(layouts, run_in)


def _run_once(targets: Mapping[str, Target], run: Path, batch: Batch) -> Iterator[list[Sample]]:
    first, *others = dict.fromkeys(targets[trial.target] for _, trial in batch)
    if not others:
        return first.run(batch, run)
    placed = [(cast(SharesHost, targets[trial.target]), cell, trial) for cell, trial in batch]
    return run_side_by_side([(on.executor, on.as_run(cell), trial) for on, cell, trial in placed])
