"""Results and comparisons as cells of a table."""

from bytelab_analysis.compare import Change
from bytelab_analysis.figures import format_interval, format_result
from bytelab_analysis.report.document import Entry
from bytelab_analysis.summary import Comparison, Result
from bytelab_analysis.units import format_number


def result_entry(result: Result | None, metric: str) -> Entry:
    if result is None:
        return Entry()
    if not result.ok:
        return Entry(tag=result.status)
    median, interval = format_result(result, metric)
    if result.status == "ok":
        return Entry(median, interval)
    counts = f"{len(result.ok)} of {len(result.samples)} rounds"
    return Entry(median, f"{interval}; {counts}", tag=result.status)


def ratio_entry(comparison: Comparison | Change | None) -> Entry:
    if comparison is None:
        return Entry()
    ratio, tag = comparison.ratio, "" if comparison.note else comparison.verdict
    return Entry(f"{format_number(ratio.median)}x", format_interval(ratio), tag)


def percent(share: float) -> str:
    return f"{share:.0%}" if share >= 0.095 else f"{share:.1%}"
