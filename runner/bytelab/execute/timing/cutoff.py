"""Ends a run of a revision that is known to be many times slower than the first one.

A verdict needs only the side of the margin on which each pair fell, so such a run still counts. A
run is never ended on suspicion: the cell's last whole run must have been far over the limit too.
"""

from collections.abc import Collection

from bytelab_analysis.model import Cell

_TIMES = 10  # the baseline's time
_LEAST_NS = 500_000_000


class Cutoff:
    """Each target has one. Without a baseline, it only remembers how long runs took."""

    def __init__(self) -> None:
        self.whole_ns: dict[tuple[str, str], int] = {}  # how long each cell's last whole run took
        self.hung: set[tuple[str, str]] = set()  # the cells whose last whole run timed out
        self._baseline: Cutoff | None = None
        self._experiments: Collection[str] = ()
        self._margin = 0.0

    def compare_with(self, baseline: "Cutoff", experiments: Collection[str], margin: float) -> None:
        """From now on, runs of these experiments may be ended when they are far behind."""
        self._baseline, self._experiments, self._margin = baseline, experiments, margin

    def note(self, cell: Cell, wall_ns: int, timed_out: bool) -> None:
        key = cell.experiment, cell.name
        self.whole_ns[key] = round(cell.timeout_s * 1e9) if timed_out else wall_ns
        self.hung = self.hung | {key} if timed_out else self.hung - {key}

    def limit_ns(self, cell: Cell) -> int | None:
        key = cell.experiment, cell.name
        if cell.timer != "wall" or cell.experiment not in self._experiments:
            return None
        if not (self._baseline and (theirs := self._baseline.whole_ns.get(key))):
            return None
        limit = max(round(theirs * _TIMES * (1 + self._margin)), _LEAST_NS)
        return limit if self.whole_ns.get(key, 0) > 2 * limit else None
