"""Keeps `--fail-on-regression` from passing a cell that lacks the hardware counts that judge it."""

import sys
from collections.abc import Iterable

from bytelab_analysis.decisions.regressions import NOT_JUDGED
from bytelab_analysis.files.text import printable
from bytelab_analysis.results.counters import why_uncounted
from bytelab_analysis.summary import Result, Summary


def print_uncounted(summary: Summary, results: Iterable[Result]) -> int:
    """Names the results that lack counts in half their rounds, and returns the exit status."""
    lines = dict.fromkeys(
        f"not judged: {result.experiment} {result.name}: no {metric.label}: {why}"
        for result in results
        if (why := why_uncounted(result, metric := summary.metric(result)))
        and 2 * len(result.values(metric)) <= len(result.ok)
    )
    for line in lines:
        print(printable(line), file=sys.stderr)
    return NOT_JUDGED if lines else 0
