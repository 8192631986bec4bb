"""What each count is worth in instructions, and so which changes in it matter.

The weights are rough. They choose a comparison's metric and raise doubts, and enter no figure.
"""

import statistics
from dataclasses import dataclass
from typing import NamedTuple

from bytelab_analysis.results.metrics import (
    ALL_INSTRUCTIONS,
    BARRIERS,
    BULK_BYTES,
    KERNEL_INSTRUCTIONS,
    LOCKED,
    MISALIGNED_BYTES,
    SWITCHES,
    Metric,
    work_of,
)
from bytelab_analysis.results.result import Result
from bytelab_analysis.stats import COUNTED_MARGIN, Verdict


class Weight(NamedTuple):
    instructions: float  # what one is worth
    fewest: int  # in a round; one tick of the timer more or less can account for a smaller change
    share_of_bulk: float = 0  # the least change, as a share of the cell's bulk bytes


# The last four are what one can cost at worst, since they only ever withhold a verdict.
WEIGHTS = {
    KERNEL_INSTRUCTIONS: Weight(1, 0),
    ALL_INSTRUCTIONS: Weight(1, 0),
    # A string instruction moves about 32 bytes a cycle within the caches.
    BULK_BYTES: Weight(1 / 32, 4096),
    # Some 20 cycles, and 200 if another CPU holds the cache line.
    LOCKED: Weight(200, 10),
    # It waits for the loads or stores before it, which may have missed the cache.
    BARRIERS: Weight(200, 10),
    # Its own instructions are counted. The caches, TLB and predictors that it spoils are not.
    SWITCHES: Weight(10_000, 10),
    # Some CPUs copy several times as slowly to such a destination. Short strings move with any
    # change of layout, hence the share.
    MISALIGNED_BYTES: Weight(1 / 10, 4096, share_of_bulk=0.01),
}
_CLEARLY = 2  # the factor by which a weight may be wrong


@dataclass(frozen=True)
class Move:
    """One count of one cell, from the baseline's target to the candidate's."""

    metric: Metric
    candidate: Result
    baseline: Result
    verdict: Verdict
    instructions: Metric = KERNEL_INSTRUCTIONS  # those that the change is weighed against

    @property
    def before(self) -> float:
        return _typical(self.baseline, self.metric)

    @property
    def after(self) -> float:
        return _typical(self.candidate, self.metric)

    @property
    def size(self) -> float:
        return abs(self.after - self.before)

    @property
    def worth(self) -> float:
        """The size of the change, in instructions."""
        return self.size * WEIGHTS[self.metric].instructions

    @property
    def confirmed(self) -> bool:
        """Whether the whole spread over rounds clears the margin."""
        return self.verdict in ("faster", "slower")

    @property
    def is_real(self) -> bool:
        """Whether the change is more than its rounds differ by, even if it is under the margin."""
        sides = (side.values(self.metric).values() for side in (self.baseline, self.candidate))
        spread = max(max(values) - min(values) for values in sides)
        return self._is_many and (self.confirmed or self.size > 2 * spread)

    @property
    def is_material(self) -> bool:
        """Whether the change is worth 1% of the cell's instructions."""
        least = COUNTED_MARGIN * _typical(self.baseline, self.instructions)
        bulk = max(_typical(side, BULK_BYTES) for side in (self.baseline, self.candidate))
        is_enough = self.size >= WEIGHTS[self.metric].share_of_bulk * bulk
        return self._is_many and is_enough and self.worth >= least

    @property
    def _is_many(self) -> bool:
        work = statistics.median(map(work_of, self.candidate.ok))
        return self.size * work >= WEIGHTS[self.metric].fewest

    def opposes(self, other: "Move") -> bool:
        return self.confirmed and other.confirmed and self.verdict != other.verdict

    def clearly_outweighs(self, other: "Move") -> bool:
        return self.worth > _CLEARLY * other.worth


def _typical(result: Result, metric: Metric) -> float:
    return statistics.median(result.values(metric).values())
