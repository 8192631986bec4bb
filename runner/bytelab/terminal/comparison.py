"""Two runs side by side on a terminal."""

from collections import Counter
from itertools import groupby

from bytelab.terminal.console import print_table
from bytelab_analysis.compare import CAVEAT, RunComparison
from bytelab_analysis.files.text import printable
from bytelab_analysis.rundir import Run
from bytelab_analysis.rundir.differences import spell_setting
from bytelab_analysis.summary import Comparison
from bytelab_analysis.wording.figures import (
    beyond_the_ratio,
    format_comparison,
    format_result,
    result_label,
)


def print_comparison(comparison: RunComparison, old: Run, new: Run, margin: float) -> None:
    for side, run in (("A", old), ("B", new)):
        print(printable(f"{side}: {run.path}{' (partial)' if run.partial else ''}"))
    print()
    if comparison.differences:
        rows = [[k, spell_setting(a), spell_setting(b)] for k, a, b in comparison.differences]
        print_table(["what differs", "A", "B"], rows)
    else:
        print("Nothing that the runs recorded about their environments differs.")

    metrics = {experiment.name: experiment.metric for experiment in old.plan.experiments}
    for name, group in groupby(comparison.changes, lambda change: change.baseline.experiment):
        changes = list(group)
        metric = changes[0].metric
        shown = metrics.get(name, "throughput") if metric.is_speed else metric.name
        headers = [printable(name), "A", "B", f"{metric.label} of B over A", ""]
        print()
        print_table(headers, [_row(change, shown) for change in changes], numeric=(1, 2, 3))

    print()
    for result in comparison.broken:
        cell = f"{result.experiment} {result_label(result)}"
        print(printable(f"{result.status} in B only: {cell}: {'; '.join(result.reasons)}"))
    for side, alone in (("A", comparison.only_baseline), ("B", comparison.only_candidate)):
        if counts := Counter(result.experiment for result in alone):
            cells = ", ".join(f"{count} of {name}" for name, count in counts.items())
            print(printable(f"cells measured in {side} only: {cells}"))
    for note in dict.fromkeys(change.note for change in comparison.changes if change.note):
        print(printable(note))
    for change in (change for change in comparison.changes if change.stalls):
        print(printable(f"{result_label(change.candidate)}: {beyond_the_ratio(change)}"))
    print(CAVEAT)
    if (tests := max((c.rule.tests for c in comparison.changes), default=1)) > 1:
        print(f"Where a cell seemed changed, its interval is widened for all {tests:,} cells.")
    print(f"{comparison.tally} (margin {margin:g}%)")


def _row(change: Comparison, metric: str) -> list[str]:
    return [
        result_label(change.candidate),
        format_result(change.baseline, metric)[0],
        format_result(change.candidate, metric)[0],
        *format_comparison(change),
    ]
