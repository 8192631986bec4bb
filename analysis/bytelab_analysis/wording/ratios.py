"""Spells a ratio and its verdict, for every medium.

The statistics work in gains: how many times better the candidate is than its baseline. People are
shown the candidate over its baseline: `2x faster` for speed, and for any other metric the ratio of
its amounts, such as `0.5x less`. Nothing else turns a gain into text.
"""

from collections.abc import Iterable
from typing import NamedTuple

from bytelab_analysis.results.metrics import SPEED, Metric
from bytelab_analysis.stats import COUNTED_MARGIN, Estimate
from bytelab_analysis.summary import Comparison
from bytelab_analysis.units import format_number
from bytelab_analysis.wording.floors import why_no_ratio

NO_INTERVAL = "no interval"
_FINE_WITHIN = 1.1  # a ratio of counts is exact, so near 1 it gets a third decimal


class Ratio(NamedTuple):
    figure: str
    interval: str

    def __str__(self) -> str:
        return f"{self.figure} ({self.interval})"


def as_shown(gain: float, metric: Metric) -> float:
    return 1 / gain if not metric.is_speed and metric.better == "lower" else gain


def spell_ratio(gain: Estimate, metric: Metric = SPEED, margin: float | None = None) -> Ratio:
    """The figure and each end get more digits where they would round to the `margin`."""
    if margin is None and metric.counted:
        margin = COUNTED_MARGIN
    ends = sorted(as_shown(end, metric) for end in (gain.low, gain.high) if end)
    edges = () if margin is None else (1 + margin, 1 / (1 + margin))
    interval = " to ".join(_clear_of(edges, end, metric) for end in ends)
    figure = _clear_of(edges, as_shown(gain.median, metric), metric)
    return Ratio(f"{figure}x", interval or NO_INTERVAL)


def _clear_of(edges: tuple[float, ...], ratio: float, metric: Metric) -> str:
    usual = 2 if ratio >= 1 else 3
    is_fine = metric.counted and 1 / _FINE_WITHIN < ratio < _FINE_WITHIN
    fewest = 3 if is_fine else usual
    clear = (n for n in range(fewest, 8) if all(round(ratio, n) != round(e, n) for e in edges))
    places = next(clear, fewest)
    return f"{ratio:.{places}f}" if is_fine or places > usual else format_number(ratio)


def ratio_of(comparison: Comparison) -> Ratio | None:
    """A comparison has no ratio to show where one side is too small to measure."""
    if why_no_ratio(comparison):
        return None
    return spell_ratio(comparison.ratio, comparison.metric, comparison.rule.margin)


def verdict_word(verdict: str, metric: Metric) -> str:
    """Only a speed is `faster` or `slower`. Of any other metric there is `more` or `less`."""
    if metric.is_speed or verdict not in ("faster", "slower"):
        return verdict
    return "more" if (verdict == "faster") == (metric.better == "higher") else "less"


def doubt_word(names: Iterable[str]) -> str:
    """What stands in the place of a verdict that is doubted."""
    return f"doubt: {', '.join(names)}"


def verdict_of(comparison: Comparison) -> str:
    """The comparison's verdict or its doubts; nothing if it can have no verdict."""
    if comparison.doubts:
        return doubt_word(doubt.name for doubt in comparison.doubts)
    return "" if comparison.note else verdict_word(comparison.verdict, comparison.metric)


def ratio_and_verdict(comparison: Comparison) -> str:
    """A comparison as a phrase: `2.82x (2.80 to 2.85) more`."""
    return f"{ratio_of(comparison) or ''} {verdict_of(comparison)}".strip()


def ratio_heading(metric: Metric) -> str:
    return "speed ratio" if metric.is_speed else f"{metric.label} ratio"


def with_metric(name: str, metric: Metric) -> str:
    """Names a row of a table whose rows may differ in their metric. Speed goes without saying."""
    return name if metric.is_speed else f"{name}, in {metric.label}"


def how_to_read(metrics: Iterable[Metric]) -> str:
    """Says which way the ratios of these metrics point."""
    return " ".join(
        dict.fromkeys(
            "Above 1x is faster." if metric.is_speed else f"Above 1x is more {metric.label}."
            for metric in metrics
        )
    )
