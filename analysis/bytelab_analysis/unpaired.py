"""Statistics for two sets of speeds that share no rounds, such as those of separate runs."""

import math
import statistics
from collections.abc import Sequence

from bytelab_analysis.stats import ALPHA, MIN_ROUNDS, Estimate

_MAX_VALUES = 500  # a side; beyond it every pair would cost more than it adds


def _logs(values: Sequence[float]) -> list[float]:
    """In order. Too many are thinned to evenly spaced quantiles, which only widens an interval."""
    ordered, kept = sorted(values), min(len(values), _MAX_VALUES)
    return [math.log(ordered[(2 * i + 1) * len(ordered) // (2 * kept)]) for i in range(kept)]


def shift_interval(candidate: Sequence[float], baseline: Sequence[float]) -> Estimate:
    """The median ratio over all pairs (Hodges-Lehmann), with its Mann-Whitney interval."""
    ours, theirs = _logs(candidate), _logs(baseline)
    shifts = sorted(a - b for a in ours for b in theirs)
    median, fewest = math.exp(statistics.median(shifts)), min(len(candidate), len(baseline))
    if fewest < MIN_ROUNDS:
        return Estimate(median, None, None, fewest)
    spread = math.sqrt(len(shifts) * (len(ours) + len(theirs) + 1) / 12)
    reach = statistics.NormalDist().inv_cdf(1 - ALPHA / 2) * spread
    outside = math.floor(len(shifts) / 2 - reach - 0.5)
    return Estimate(median, math.exp(shifts[outside]), math.exp(shifts[-1 - outside]), fewest)


def beyond_margin(candidate: Sequence[float], baseline: Sequence[float], margin: float) -> float:
    """The p-value for "they differ by more than the margin", by Welch's test on logarithms.

    A rank test cannot serve here: six rounds a side never give less than 0.002, so after
    correcting for two dozen cells it would pass a slowdown of any size.
    """
    from scipy.special import stdtr

    sides = [_logs(candidate), _logs(baseline)]
    excess = abs(statistics.fmean(sides[0]) - statistics.fmean(sides[1])) - math.log1p(margin)
    errors = [statistics.variance(side) / len(side) for side in sides]
    if excess <= 0 or not any(errors):
        return float(excess <= 0)
    weights = (error**2 / (len(side) - 1) for error, side in zip(errors, sides, strict=True))
    freedom = sum(errors) ** 2 / sum(weights)
    return 2 * float(stdtr(freedom, -excess / math.sqrt(sum(errors))))
