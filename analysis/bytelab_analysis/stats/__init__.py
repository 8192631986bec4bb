"""Medians, their exact intervals and verdicts.

Benchmark noise is skewed and drifts, so nothing here assumes a distribution and no value is
dropped. `Rule` is the one way from values to a verdict. This module knows nothing of files or
rendering.
"""

import math
import statistics
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cache
from itertools import count
from typing import Literal

ALPHA = 0.05
MARGIN = 0.05
MIN_ROUNDS = 6  # the fewest values that give a 95% interval
COUNTED_MARGIN = 0.01  # counts have no noise, so a smaller change can be told

Verdict = Literal["faster", "slower", "same", "inconclusive"]


@dataclass(frozen=True)
class Estimate:
    """A median and its interval. The ends are None when there are too few values for one."""

    median: float
    low: float | None
    high: float | None
    n: int


@cache
def _rank(n: int, alpha: float) -> int | None:
    """How many values may be left outside each end while coverage stays at least 1 - alpha."""
    outside, ways, term = None, 0, 1
    for k in range(n // 2):
        ways += term
        if 2 * ways / (1 << n) > alpha:
            break
        outside, term = k, term * (n - k) // (k + 1)
    return outside


@cache
def _rank_at_any_time(n: int, alpha: float) -> int | None:
    """As _rank, but the coverage holds for every n at once, so sampling may stop at will.

    With k of n values above a threshold, the evidence that the median is above it is the mean,
    over p from 1/2 to 1, of (2p)^k (2-2p)^(n-k). If the median is not, that is a supermartingale,
    and by Ville's inequality it ever reaches 2/alpha with a chance of at most alpha/2. The mean
    equals (C(n+1, 0) + ... + C(n+1, k)) / ((n+1) C(n, k)), which integers give exactly.
    """
    needed, scale = (2 / alpha).as_integer_ratio()
    outside, ways, term = None, (1 << n + 1) - 1, 1  # for k = n; `term` is C(n, k)
    for below in range(n // 2):
        if ways * scale < needed * (n + 1) * term:
            break
        outside = below
        ways -= term * (n + 1) // (below + 1)
        term = term * (n - below) // (below + 1)
    return outside


def _between(values: Sequence[float], rank: int | None) -> Estimate:
    ordered = sorted(values)
    low, high = (None, None) if rank is None else (ordered[rank], ordered[-1 - rank])
    return Estimate(statistics.median(ordered), low, high, len(ordered))


def _on_log_scale(ratios: Sequence[float], spread: Estimate) -> Estimate:
    return replace(spread, median=math.exp(statistics.median(map(math.log, ratios))))


def median_interval(values: Sequence[float], alpha: float = ALPHA) -> Estimate:
    """The median, between the order statistics that cover it with at least 1 - alpha."""
    return _between(values, _rank(len(values), alpha))


def ratio_interval(ratios: Sequence[float], alpha: float = ALPHA) -> Estimate:
    """The median and its interval on a log scale, so that swapping the sides inverts them."""
    return _on_log_scale(ratios, median_interval(ratios, alpha))


def verdict(ratio: Estimate, margin: float = MARGIN) -> Verdict:
    """Judge a ratio of speeds, the candidate's over the baseline's."""
    if ratio.low is None or ratio.high is None:
        return "inconclusive"
    upper, lower = 1 + margin, 1 / (1 + margin)
    if ratio.low > upper:
        return "faster"
    if ratio.high < lower:
        return "slower"
    return "same" if lower <= ratio.low and ratio.high <= upper else "inconclusive"


@dataclass(frozen=True)
class Rule:
    """How values become an interval, and an interval a verdict.

    `fixed` suits a number of values that was chosen beforehand. `sequential` stays valid whenever
    the sampling stops, and is wider for that. `spread` is for exact counts, which differ only in
    where they started: it runs from the least to the greatest.
    """

    method: Literal["fixed", "sequential", "spread"] = "fixed"
    margin: float = MARGIN
    tests: int = 1  # how many verdicts share the 5% chance of an error

    def _outside(self, n: int) -> int | None:
        if self.method == "spread":
            return 0 if n > 1 else None
        return (_rank if self.method == "fixed" else _rank_at_any_time)(n, ALPHA / self.tests)

    @property
    def fewest(self) -> int:
        """Fewer values than this give no interval."""
        return next(n for n in count(1) if self._outside(n) is not None)

    @property
    def too_few(self) -> str:
        if self.method == "spread":
            return "one count has no spread; it needs at least 2 rounds"
        shared = f" that holds for {self.tests:,} comparisons at once" if self.tests > 1 else ""
        return f"under {self.fewest} rounds there is no 95% interval{shared}"

    def interval(self, values: Sequence[float]) -> Estimate:
        return _between(values, self._outside(len(values)))

    def ratio(self, ratios: Sequence[float]) -> Estimate:
        return _on_log_scale(ratios, self.interval(ratios))

    def verdict(self, ratio: Estimate) -> Verdict:
        return verdict(ratio, self.margin)

    def rounds_left(
        self, values: Sequence[float], thresholds: Sequence[float], hope: float = 0
    ) -> float:
        """About how many more values would take the interval clear of every threshold.

        It supposes that they fall on each side as they have so far, or `hope` standard errors
        more kindly. The answer is infinite for a median that sits on a threshold.
        """
        n = len(values)
        above = [sum(value > threshold for value in values) for threshold in thresholds]
        share = (min(max(k, n - k) for k in above) + 0.5) / (n + 1) + hope / 2 / math.sqrt(n + 1)
        if share <= 0.5:
            return math.inf
        share = min(share, 0.999)
        gain = share * math.log(2 * share) + (1 - share) * math.log(2 - 2 * share)
        needed = float(self.fewest)
        for _ in range(4):  # Laplace's approximation of the evidence, solved for the count
            width = 2 * math.sqrt(2 * math.pi * max(share * (1 - share), 1 / needed) / needed)
            needed = max(self.fewest, math.log(2 * self.tests / ALPHA / width) / gain)
        return max(needed - n, 1)
