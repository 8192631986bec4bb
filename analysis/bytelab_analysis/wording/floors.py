"""Comparisons in which one side is too small to measure.

That side enters the ratios as the metric's floor, which is enough for a verdict: the true gap can
only be wider. The size of such a ratio is the floor's doing, so it is shown nowhere.
"""

import statistics

from bytelab_analysis.results.metrics import Metric
from bytelab_analysis.summary import Comparison, Result


def why_no_ratio(comparison: Comparison) -> str:
    """Why a comparison's ratio may not be shown; empty if it may."""
    metric = comparison.metric
    small = [_is_too_small(side, metric) for side in (comparison.baseline, comparison.candidate)]
    if not any(small) or (all(small) and (metric.counted or metric.exact)):  # 0 is 0
        return ""
    if metric.exact:
        return f"no ratio: {'the baseline' if small[0] else 'it'} has 0"
    amount = f"too little {'time' if metric.is_speed else metric.label}"
    if all(small):
        return f"{amount} to measure"
    return f"no ratio: {'the baseline' if small[0] else 'it'} has {amount} to measure"


def _is_too_small(result: Result, metric: Metric) -> bool:
    if metric.is_speed and result.scale:
        return False
    if metric.is_speed:  # an import keeps a time of 0 as 1 ns
        return not result.planned and 2 * sum(s.ns <= 1 for s in result.ok) >= len(result.ok)
    values = result.values(metric).values()
    return bool(values) and statistics.median_low(values) < metric.floor
