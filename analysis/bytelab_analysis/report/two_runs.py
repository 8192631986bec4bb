"""Two separate runs side by side, as `compare` and `replay` show them."""

from collections import Counter
from collections.abc import Iterator, Sequence
from itertools import groupby

from bytelab_analysis.compare import CAVEAT, RunComparison
from bytelab_analysis.document.blocks import Block, Entry, Items, Section, Table, Text
from bytelab_analysis.model import BENCHMARK
from bytelab_analysis.report.entries import ratio_entry
from bytelab_analysis.results.metrics import Metric
from bytelab_analysis.rundir import Run
from bytelab_analysis.rundir.differences import spell_setting
from bytelab_analysis.summary import Comparison
from bytelab_analysis.units import format_percent
from bytelab_analysis.wording.doubts import doubt_lines
from bytelab_analysis.wording.figures import format_result, result_label
from bytelab_analysis.wording.words import listed

_NAMES_SHOWN = 12


def two_runs(comparison: RunComparison, old: Run, new: Run, margin: float) -> Iterator[Block]:
    for side, run in (("A", old), ("B", new)):
        yield Text(f"{side}: {run.path}{' (partial)' if run.partial else ''}")
    if comparison.differences:
        rows = [
            [Entry(key), Entry(spell_setting(a)), Entry(spell_setting(b))]
            for key, a, b in comparison.differences
        ]
        yield Table(["what differs", "A", "B"], rows, prose=True)
    else:
        yield Text("Nothing that the runs recorded about their environments differs.")

    metrics = {experiment.name: experiment.metric for experiment in old.plan.experiments}
    for name, group in groupby(comparison.changes, lambda change: change.baseline.experiment):
        changes = list(group)
        for metric in dict.fromkeys(change.metric for change in changes):
            shown = metrics.get(name, "throughput") if metric.is_speed else metric
            headers = [name, "A", "B", f"{metric.label} of B over A"]
            yield Table(headers, [_row(c, shown) for c in changes if c.metric == metric])

    tally = f"{comparison.tally or 'nothing compared'} (margin {format_percent(margin)})"
    yield Section("", "", [Items([*_notes(comparison), CAVEAT, tally])])


def _row(change: Comparison, metric: str | Metric) -> Sequence[Entry]:
    return [
        Entry(result_label(change.candidate)),
        Entry(format_result(change.baseline, metric)[0]),
        Entry(format_result(change.candidate, metric)[0]),
        ratio_entry(change),
    ]


def _notes(comparison: RunComparison) -> Iterator[str]:
    for result in comparison.broken:
        cell = f"{result.experiment} {result_label(result)}"
        yield f"{result.status} in B only: {cell}: {'; '.join(result.reasons)}"
    for side, alone in (("A", comparison.only_baseline), ("B", comparison.only_candidate)):
        if counts := Counter(result.experiment for result in alone):
            cells = ", ".join(f"{count} of {name}" for name, count in counts.items())
            if benchmarks := [str(r.params[BENCHMARK]) for r in alone if BENCHMARK in r.params]:
                cells += f" ({listed([*dict.fromkeys(benchmarks)], _NAMES_SHOWN)})"
            yield f"cells measured in {side} only: {cells}"
    yield from dict.fromkeys(c.note for c in comparison.changes if c.note and not c.doubts)
    yield from doubt_lines(comparison.changes)
