"""Comparisons in which one side is too small to measure.

That side enters the ratios as the metric's floor, which is enough for a verdict: the true gap can
only be wider. The size of such a ratio is the floor's doing, so it is shown nowhere.
"""

import statistics

from bytelab_analysis.results.doubts import UNEQUAL_WORK
from bytelab_analysis.results.metrics import Metric, from_and_to
from bytelab_analysis.summary import Comparison, Result


def why_no_ratio(comparison: Comparison) -> str:
    """Why a comparison's ratio may not be shown; empty if it may."""
    metric = comparison.metric
    if metric.counted:
        return _why_no_ratio_of_counts(comparison)
    small = [_is_too_small(side, metric) for side in (comparison.baseline, comparison.candidate)]
    if not any(small) or (all(small) and metric.exact):  # 0 is 0
        return ""
    if metric.exact:
        return f"no ratio: {'the baseline' if small[0] else 'it'} has 0"
    amount = f"too little {'time' if metric.is_speed else metric.label}"
    if all(small):
        return f"{amount} to measure"
    return f"no ratio: {'the baseline' if small[0] else 'it'} has {amount} to measure"


def _why_no_ratio_of_counts(comparison: Comparison) -> str:
    if comparison.has_doubt(UNEQUAL_WORK):  # the dearer kernel does less, so the sign may be wrong
        return "no ratio: the work may differ"
    metric, sides = comparison.metric, (comparison.baseline, comparison.candidate)
    before, after = ([*side.values(metric).values()] for side in sides)
    if metric.exact:  # a single round of 0 would put the floor into the spread
        small = [value < metric.floor for value in before + after]
    else:
        small = [_is_too_small(side, metric) for side in sides]
    if all(small) or not any(small):  # 0 is 0
        return ""
    unit = metric.unit_of(comparison.candidate.ok[0])
    return from_and_to(statistics.median(before), statistics.median(after), unit)


def _is_too_small(result: Result, metric: Metric) -> bool:
    if metric.is_speed and result.scale:
        return False
    if metric.is_speed:  # an import keeps a time of 0 as 1 ns
        return not result.planned and 2 * sum(s.ns <= 1 for s in result.ok) >= len(result.ok)
    values = result.values(metric).values()
    return bool(values) and statistics.median_low(values) < metric.floor
