"""The host as a target. Every kind that shares the host builds on it."""

from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import Any

from bytelab.execute.executor import Executor
from bytelab.execute.turns.batches import run_side_by_side
from bytelab.host.probe import kernel_config
from bytelab.kernels.matching import matching_variants
from bytelab.perf.profiler import profile_cells
from bytelab.run.session import Session
from bytelab.run.target import Batch, SharesHost
from bytelab_analysis.model import Cell, Plan, Sample
from bytelab_analysis.modes import ON_HOST


def open_host(names: Iterable[str], plan: Plan, session: Session) -> list[SharesHost]:
    return [HostTarget(name, session.executor) for name in names]


class HostTarget:
    def __init__(self, name: str, executor: Executor) -> None:
        self.name = name
        self.executor = executor

    def describe(self, run: Path) -> dict[str, Any]:
        if config := kernel_config():
            (run / "kernels").mkdir(exist_ok=True)
            (run / "kernels" / f"{self.name}.config").write_text(config)
        return {"accel": ON_HOST.name, "matches": matching_variants()}

    def as_run(self, cell: Cell) -> Cell:
        return cell

    def run(self, trials: Batch, run: Path) -> Iterator[list[Sample]]:
        return run_side_by_side([(self.executor, self.as_run(c), trial) for c, trial in trials])

    def profile(self, cells: Sequence[Cell], run: Path) -> Iterator[Cell]:
        return profile_cells(self.executor, [*map(self.as_run, cells)], self.name, run / "profiles")
