"""Results and comparisons as cells of a table, and the notes that say how to read them."""

import math
from collections.abc import Iterator, Sequence

from bytelab_analysis.document.blocks import Entry, Text
from bytelab_analysis.results.metrics import Metric
from bytelab_analysis.summary import Comparison, Result
from bytelab_analysis.units import format_number, format_percent
from bytelab_analysis.wording.doubts import doubt_lines
from bytelab_analysis.wording.figures import format_result, how_far, shown_metric
from bytelab_analysis.wording.floors import why_no_ratio
from bytelab_analysis.wording.ratios import (
    as_shown,
    ratio_of,
    verdict_of,
)
from bytelab_analysis.wording.words import sentence

_PUZZLING = 1.05  # a ratio this far from the quotient of the medians looks like a mistake
BY_ROUND = (
    "A ratio is the median of the ratios within each round, which cancels drift, so it need not "
    "be the quotient of the two medians."
)
_OVER_PAIRS = (
    "Between sides that share no rounds, a ratio is the median over all pairs of samples, so it "
    "need not be the quotient of the two medians."
)


def result_entry(result: Result | None, metric: Metric) -> Entry:
    if result is None:
        return Entry()
    if not result.ok:
        return Entry(tag=result.status)
    median, interval = format_result(result, metric)
    if result.status == "ok":
        return Entry(median, interval)
    counts = f"{len(result.ok)} of {len(result.samples)} rounds"
    return Entry(median, f"{interval}; {counts}", tag=result.status)


def ratio_entry(comparison: Comparison | None, lead: str = "") -> Entry:
    if comparison is None:
        return Entry(lead=lead)
    if not (ratio := ratio_of(comparison)):
        return Entry(tag=verdict_of(comparison), lead=lead, remark=why_no_ratio(comparison))
    remarks = [] if comparison.note else [how_far(comparison)]
    if comparison.rule.tests > 1 and comparison.ratio.low:
        remarks.append(f"widened for {comparison.rule.tests:,} comparisons")
    if quotient := _puzzling_quotient(comparison):
        remarks.append(
            f"taken {_way(comparison)}; the medians alone give {format_number(quotient)}x"
        )
    remark = "; ".join(filter(None, remarks))
    return Entry(*ratio, verdict_of(comparison), lead=lead, remark=remark)


def why_not_the_quotient(*comparisons: Comparison | None) -> str:
    """A sentence to follow two medians whose quotient is far from their ratio, or nothing."""
    for comparison in comparisons:
        if comparison and _puzzling_quotient(comparison):
            return f" The ratio is taken {_way(comparison)}, and not from the two medians."
    return ""


def _way(comparison: Comparison) -> str:
    return "round by round" if comparison.paired else "over all pairs"


def _puzzling_quotient(comparison: Comparison) -> float | None:
    """The quotient of the two medians, if the comparison's ratio is far from it."""
    metric = comparison.metric
    ours, theirs = (side.estimate(metric) for side in (comparison.candidate, comparison.baseline))
    if why_no_ratio(comparison):
        return None
    if not (ours and theirs and min(ours.median, theirs.median) > metric.floor):
        return None
    quotient = ours.median / theirs.median
    shown = as_shown(comparison.ratio.median, metric)
    return quotient if abs(math.log(shown / quotient)) > math.log(_PUZZLING) else None


def verdict_rule(margin: float) -> str:
    return (
        f"At a margin of {format_percent(margin)}, a verdict needs the whole interval above "
        f"{1 + margin:g}x or below 1/{1 + margin:g} (about {1 / (1 + margin):.4g}x), or between "
        "the two for “same”."
    )


def ratio_notes(comparisons: Sequence[Comparison]) -> Iterator[Text]:
    """The note under a table that shows these comparisons."""
    notes = [f"Doubt {line}." for line in doubt_lines(comparisons)]
    judged = (c for c in comparisons if not c.doubts)
    notes += [sentence(c.note) if c.note else verdict_rule(c.rule.margin) for c in judged]
    if any(c.rule.tests > 1 for c in comparisons):
        notes.append("Among many comparisons some seem to change by chance; widening prevents it.")
    notes += [BY_ROUND if c.paired else _OVER_PAIRS for c in comparisons if not c.metric.counted]
    if notes:
        yield Text(" ".join(dict.fromkeys(notes)), "note")


def common_metric(results: Sequence[Result], wanted: Metric) -> Metric:
    """The metric that all the results have: time, unless every one counts its bytes."""
    shown = [shown_metric(result, wanted) for result in results if result.ok]
    return next((metric for metric in shown if metric != wanted), wanted)


def percent(share: float) -> str:
    return f"{share:.0%}" if share >= 0.095 else f"{share:.1%}"
