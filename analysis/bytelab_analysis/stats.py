"""Medians, their exact intervals and verdicts.

Benchmark noise is skewed and drifts, so nothing here assumes a distribution and no value is
dropped. This module knows nothing of files or rendering.
"""

import math
import statistics
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache
from typing import Literal

ALPHA = 0.05
MARGIN = 0.05
MIN_ROUNDS = 6  # the fewest values that give a 95% interval
TOO_FEW = f"under {MIN_ROUNDS} rounds there is no 95% interval"

Verdict = Literal["faster", "slower", "same", "inconclusive"]


@dataclass(frozen=True)
class Estimate:
    """A median and its interval. The ends are None when there are too few values for one."""

    median: float
    low: float | None
    high: float | None
    n: int


def _binomial_tail(n: int, k: int) -> float:
    """The chance of at most k heads in n tosses."""
    return sum(math.comb(n, i) for i in range(k + 1)) / (1 << n)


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


def median_interval(values: Sequence[float], alpha: float = ALPHA) -> Estimate:
    """The median, between the order statistics that cover it with at least 1 - alpha."""
    ordered = sorted(values)
    rank = _rank(len(ordered), alpha)
    low, high = (None, None) if rank is None else (ordered[rank], ordered[-1 - rank])
    return Estimate(statistics.median(ordered), low, high, len(ordered))


def ratio_interval(ratios: Sequence[float], alpha: float = ALPHA) -> Estimate:
    """The same on a log scale, so that swapping the two sides gives the exact inverse."""
    spread = median_interval(ratios, alpha)
    median = math.exp(statistics.median(map(math.log, ratios)))
    return Estimate(median, spread.low, spread.high, spread.n)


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


def sign_test(values: Sequence[float], threshold: float) -> float:
    """The one-sided p-value for "the median is above `threshold`"."""
    return _binomial_tail(len(values), sum(value <= threshold for value in values))


def holm(p_values: Sequence[float], alpha: float = ALPHA) -> list[bool]:
    """Which tests stand when the chance of any false one is held to `alpha`."""
    confirmed = [False] * len(p_values)
    for place, index in enumerate(sorted(range(len(p_values)), key=p_values.__getitem__)):
        if p_values[index] > alpha / (len(p_values) - place):
            break
        confirmed[index] = True
    return confirmed
