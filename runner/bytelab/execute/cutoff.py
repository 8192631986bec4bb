"""Ends a run of a revision that is known to be many times slower than the first one.

A verdict needs only the side of the margin on which each pair fell, so such a run still counts. A
run is never ended on suspicion: the cell's last whole run must have been far over the limit too.
"""

from collections.abc import Collection
from dataclasses import dataclass, field

from bytelab_analysis.model import Cell

_TIMES = 10  # the baseline's time
_LEAST_NS = 500_000_000


@dataclass
class Cutoff:
    """One for each target. Without a baseline, it only remembers how long runs took."""

    baseline: "Cutoff | None" = None
    experiments: Collection[str] = ()  # those that are judged by their speed
    margin: float = 0
    whole_ns: dict[tuple[str, str], int] = field(default_factory=dict)  # of each cell's last run
    hung: set[tuple[str, str]] = field(default_factory=set)  # that run reached its time limit

    def note(self, cell: Cell, wall_ns: int, timed_out: bool) -> None:
        key = cell.experiment, cell.name
        self.whole_ns[key] = round(cell.timeout_s * 1e9) if timed_out else wall_ns
        self.hung = self.hung | {key} if timed_out else self.hung - {key}

    def limit_ns(self, cell: Cell) -> int | None:
        key = cell.experiment, cell.name
        if cell.timer != "wall" or cell.experiment not in self.experiments:
            return None
        if not (self.baseline and (theirs := self.baseline.whole_ns.get(key))):
            return None
        limit = max(round(theirs * _TIMES * (1 + self.margin)), _LEAST_NS)
        return limit if self.whole_ns.get(key, 0) > 2 * limit else None
