"""Statistics for two sets of values that share no rounds, such as those of separate runs."""

import math
import statistics
from collections.abc import Sequence
from dataclasses import replace

from bytelab_analysis.stats import ALPHA, MIN_ROUNDS, Estimate, Rule

_MAX_VALUES = 500  # of each side: the work grows with the number of pairs


def _logs(values: Sequence[float]) -> list[float]:
    """The sorted logarithms. Too many are thinned to even quantiles, which widens an interval."""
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


def judged_interval(
    candidate: Sequence[float], baseline: Sequence[float], rule: Rule
) -> tuple[Estimate, Rule]:
    """The interval that a verdict rests on, and the rule as it was applied.

    Only a change needs protection from the number of tests, so only its interval is widened.
    """
    if rule.method == "spread":
        ratios = [ours / theirs for ours in candidate for theirs in baseline]
        return replace(rule.ratio(ratios), n=min(len(candidate), len(baseline))), rule
    ratio, alone = shift_interval(candidate, baseline), Rule("fixed", rule.margin)
    if rule.tests > 1 and alone.verdict(ratio) in ("faster", "slower"):
        return _widened(ratio, rule.tests), replace(alone, tests=rule.tests)
    return ratio, alone


def _widened(ratio: Estimate, tests: int) -> Estimate:
    """Stretches both arms as Bonferroni's correction would stretch those of a t interval.

    Ranks alone cannot go that far: six rounds a side never give a p-value under 0.002, so among two
    dozen cells they would pass a slowdown of any size. The arms still come from ranks, so an
    outlier moves the result no more than it moves the 95% interval.
    """
    from scipy.special import stdtrit

    assert ratio.low is not None
    assert ratio.high is not None
    stretch = float(stdtrit(ratio.n - 1, ALPHA / 2 / tests) / stdtrit(ratio.n - 1, ALPHA / 2))
    low, high = (ratio.median * (end / ratio.median) ** stretch for end in (ratio.low, ratio.high))
    return replace(ratio, low=low, high=high)
