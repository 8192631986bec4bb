"""Says what a run's hardware counts cover, and why any are missing."""

from collections import defaultdict
from collections.abc import Iterator

from bytelab_analysis.model import why_missing_fact
from bytelab_analysis.results.counters import why_uncounted
from bytelab_analysis.results.doubts import few
from bytelab_analysis.results.metrics import HARDWARE_COUNTS, Metric
from bytelab_analysis.summary import Result, Summary
from bytelab_analysis.wording.words import listed


def counter_notes(summary: Summary) -> Iterator[str]:
    """A run without a PMU has none, unless it was to be judged by one."""
    if scopes := sorted({result.counter_scope for result in summary.results} - {""}):
        yield f"hardware counts cover {'; or '.join(scopes)}."
    cells: dict[tuple[str, str], dict[str, None]] = defaultdict(dict)
    for result in summary.results:
        why = {m.label: why_uncounted(result, m) for m in _expected(summary, result)}
        for reason in filter(None, dict.fromkeys(why.values())):
            labels = listed([label for label in why if why[label] == reason])
            cells[labels, reason][f"'{result.short_name}'"] = None
    for (labels, reason), names in cells.items():
        yield f"{few([*names])}: {labels} are missing in some or all runs: {reason}."


def _expected(summary: Summary, result: Result) -> Iterator[Metric]:
    for metric in HARDWARE_COUNTS:
        was_tried = metric in result.metrics or why_missing_fact(metric.name) in result.facts
        if was_tried or metric == summary.metric(result):
            yield metric
