"""The perf pass: stacks and counters of cells, apart from their timed trials."""

from collections.abc import Iterator, Sequence
from pathlib import Path

from bytelab.execute.executor import Executor
from bytelab_analysis.model import Cell


def profile_cells(
    executor: Executor, cells: Sequence[Cell], target: str, folder: Path
) -> Iterator[Cell]:
    """Yields each cell as it ends. Nothing is recorded yet."""
    yield from cells
