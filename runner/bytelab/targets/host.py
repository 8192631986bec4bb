"""Where trials run: on the host, or in a guest with a pinned kernel."""

from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any, Protocol

from bytelab.execute.executor import Executor
from bytelab.execute.turns import run_side_by_side
from bytelab.host.probe import kernel_config
from bytelab.kernels.matching import matching_variants
from bytelab.perf.profiler import profile_cells
from bytelab_analysis.model import NATIVE, Cell, Sample, Trial


class Target(Protocol):
    name: str

    def describe(self, run: Path) -> dict[str, Any]:
        """Its entry in the manifest, with at least "accel"; a run resumes only if it is unchanged.

        Also saves RUN/kernels/NAME.config.
        """

    def run(self, trials: Sequence[tuple[Cell, Trial]], run: Path) -> Iterator[list[Sample]]:
        """One round; for a guest, one boot. Yields each trial's samples as it ends.

        Every trial yields something: those lost with a guest are `failed` or `timeout`.
        """

    def profile(self, cells: Sequence[Cell], run: Path) -> Iterator[Cell]:
        """The perf pass. Adds to RUN/profiles/, and yields each cell as it ends."""


class NativeTarget:
    def __init__(self, executor: Executor, name: str = NATIVE) -> None:
        self.name = name
        self.executor = executor

    def describe(self, run: Path) -> dict[str, Any]:
        if config := kernel_config():
            (run / "kernels").mkdir(exist_ok=True)
            (run / "kernels" / f"{self.name}.config").write_text(config)
        return {"accel": "native", "matches": matching_variants()}

    def as_run(self, cell: Cell) -> Cell:
        """The planned cell, with whatever this target must change in it."""
        return cell

    def run(self, trials: Sequence[tuple[Cell, Trial]], run: Path) -> Iterator[list[Sample]]:
        return run_together({self.name: self}, trials)

    def profile(self, cells: Sequence[Cell], run: Path) -> Iterator[Cell]:
        return profile_cells(self.executor, [*map(self.as_run, cells)], self.name, run / "profiles")


def run_together(
    targets: Mapping[str, NativeTarget], trials: Sequence[tuple[Cell, Trial]]
) -> Iterator[list[Sample]]:
    """One round of targets that share the host, whose cells can therefore take turns."""
    pairs = [(targets[trial.target], cell, trial) for cell, trial in trials]
    return run_side_by_side([(on.executor, on.as_run(cell), trial) for on, cell, trial in pairs])
