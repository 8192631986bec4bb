"""Where trials run: on the host, or in a guest with a pinned kernel."""

from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any, Protocol

from bytelab.execute.executor import Executor
from bytelab.execute.profiler import profile_cells
from bytelab.host.probe import kernel_config
from bytelab.kernels.matching import matching_variants
from bytelab_analysis.model import NATIVE, Cell, Sample, Trial


class Target(Protocol):
    name: str

    def describe(self, run: Path) -> dict[str, Any]:
        """Its entry in the manifest, with at least "accel"; a run resumes only if it is unchanged.

        Also saves RUN/kernels/NAME.config.
        """

    def run(self, trials: Sequence[tuple[Cell, Trial]], run: Path) -> Iterator[list[Sample]]:
        """One round, in order; for a guest, one boot. Yields each trial's samples as it ends.

        Every trial yields something: those lost with a guest are `failed` or `timeout`.
        """

    def profile(self, cells: Sequence[Cell], run: Path) -> Iterator[Cell]:
        """The perf pass. Adds to RUN/profiles/, and yields each cell as it ends."""


class NativeTarget:
    def __init__(self, executor: Executor, name: str = NATIVE) -> None:
        self.name = name
        self._executor = executor

    def describe(self, run: Path) -> dict[str, Any]:
        if config := kernel_config():
            (run / "kernels").mkdir(exist_ok=True)
            (run / "kernels" / f"{self.name}.config").write_text(config)
        return {"accel": "native", "matches": matching_variants()}

    def run(self, trials: Sequence[tuple[Cell, Trial]], run: Path) -> Iterator[list[Sample]]:
        for cell, trial in trials:
            yield self._executor.run(cell, trial)

    def profile(self, cells: Sequence[Cell], run: Path) -> Iterator[Cell]:
        return profile_cells(self._executor, cells, self.name, run / "profiles")
