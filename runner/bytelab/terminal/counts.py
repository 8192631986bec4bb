"""A counted run on a terminal: its three counts side by side, and the functions that changed."""

import textwrap

from bytelab.terminal.console import console, print_table
from bytelab_analysis.counts import Changes, Shift, caveats, changes, format_shift
from bytelab_analysis.files.text import printable
from bytelab_analysis.results.metrics import METRICS
from bytelab_analysis.summary import Comparison, Summary
from bytelab_analysis.wording.figures import format_comparison, format_result

_MOST_CELLS, _MOST_FUNCTIONS, _MOST_CATEGORIES = 3, 10, 4  # the report has the rest
_WIDEST = 100


def print_counts(summary: Summary) -> None:
    """Prints nothing for a run without counts."""
    moved = [each for each in changes(summary) if _has_moved(each)]
    moved.sort(key=lambda each: -abs(each.total.share))
    for each in moved[:_MOST_CELLS]:
        _print_changes(each)
    if len(moved) > _MOST_CELLS:
        print(f"... and {len(moved) - _MOST_CELLS} more cells in the report")
    for sentence in caveats(summary):
        print(f"\n{textwrap.fill(printable(sentence), min(console().width, _WIDEST))}")


def _counts(comparison: Comparison) -> list[Comparison]:
    by_metric = (comparison.by(metric) for metric in METRICS.values() if metric.counted)
    return [each for each in by_metric if each]


def _has_moved(found: Changes) -> bool:
    return any(each.verdict != "same" for c in found.comparisons for each in _counts(c))


def _print_changes(found: Changes) -> None:
    print(printable(f"\n{found.experiment} {found.cell}: {found.target} against {found.baseline}"))
    if len(found.comparisons) == 1:
        rows = [
            [
                each.metric.label,
                *(format_result(side, each.metric)[0] for side in (each.baseline, each.candidate)),
                *format_comparison(each),
            ]
            for each in _counts(found.comparisons[0])
        ]
        print_table(["", found.baseline, found.target, "ratio", ""], rows, numeric=(1, 2, 3))
    _print_shifts("function", found.functions[:_MOST_FUNCTIONS], found)
    _print_shifts("category", found.categories[:_MOST_CATEGORIES], found)


def _print_shifts(kind: str, shifts: list[Shift], found: Changes) -> None:
    if shifts:
        print()
        headers = [f"{kind}, {found.unit}", found.baseline, found.target, "change", "of all"]
        rows = [[shift.name, *format_shift(shift)] for shift in shifts]
        print_table(headers, rows, numeric=(1, 2, 3, 4))
