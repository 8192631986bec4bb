"""An experiment's tables: one for each run or kernel, and one that sets them side by side."""

from collections.abc import Sequence

from bytelab_analysis.compare import Change
from bytelab_analysis.model import Experiment, Value, spell
from bytelab_analysis.report.document import (
    Block,
    Entry,
    Table,
    Text,
    listed,
    without_empty_columns,
)
from bytelab_analysis.report.entries import percent, ratio_entry, result_entry
from bytelab_analysis.report.grouping import grouped
from bytelab_analysis.report.subjects import Column
from bytelab_analysis.summary import Comparison, Result


def results_table(experiment: Experiment, column: Column) -> list[Block]:
    """The table, and what is needed to read it."""
    subject, results = column.subject, column.results(experiment.name)
    against = {id(r): found for r in results if (found := subject.against(r, "baseline"))}
    baselines = {id(comparison.baseline): comparison.baseline for comparison in against.values()}
    ceilings = {id(r): found for r in results if (found := subject.summary.ceiling(r))}

    def row(result: Result) -> list[Entry]:
        ceiling = ceilings.get(id(result))
        return [
            Entry(result.name),
            result_entry(result, experiment.metric),
            Entry(tag="baseline")
            if id(result) in baselines
            else ratio_entry(against.get(id(result))),
            ratio_entry(subject.against(result, "step")),
            _share(ceiling.ratio.median) if ceiling else Entry(),
            *(_fact(result.facts.get(key)) for key in experiment.show),
        ]

    headers = ["cell", "median", "speed over baseline", "over the step before", "of ceiling"]
    rows = [item if isinstance(item, str) else row(item) for item in grouped(results)]
    notes = [comparison.note for comparison in against.values() if comparison.note]
    notes = [f"{note.capitalize()}." for note in dict.fromkeys(notes)]
    if len(baselines) > 1:
        notes.append(f"Each baseline differs from its cells in {listed([*experiment.baseline])}.")
    if tops := [f"{c.baseline.experiment}/{c.baseline.name}" for c in ceilings.values()]:
        notes.append(f"Ceilings: {listed([*dict.fromkeys(tops)])}.")
    table = without_empty_columns(Table([*headers, *experiment.show], rows))
    return [table, Text(" ".join(notes), "note")] if notes else [table]


def side_by_side(experiment: Experiment, columns: Sequence[Column]) -> Table:
    by_name = [{r.name: r for r in column.results(experiment.name)} for column in columns]
    cells = {name: result for results in by_name for name, result in results.items()}
    labels = {id(r): c.label for c, rs in zip(columns, by_name, strict=True) for r in rs.values()}
    headers, entries = ["cell"], {name: [Entry(name)] for name in cells}
    for column, results in zip(columns, by_name, strict=True):
        across = {name: _across(column, result) for name, result in results.items()}
        other = next((labels[id(found.baseline)] for found in across.values() if found), "")
        headers += [column.label, f"speed over {other}"]
        for name, row in entries.items():
            row += [result_entry(results.get(name), experiment.metric)]
            row += [ratio_entry(across.get(name))]
    rows = [i if isinstance(i, str) else entries[i.name] for i in grouped([*cells.values()])]
    return without_empty_columns(Table(headers, rows))


def _across(column: Column, result: Result) -> Comparison | Change | None:
    """Against the run's first kernel, which is paired; else against the first run."""
    if column.target != column.subject.run.plan.targets[0]:
        return column.subject.against(result, "kernel")
    change = column.subject.changes.get(id(result))
    return change if change and change.baseline.accel == result.accel else None


def _share(share: float) -> Entry:
    return Entry(percent(share), share=min(share, 1))


def _fact(value: Value | None) -> Entry:
    if value is None:
        return Entry()
    return Entry(spell(value) if isinstance(value, bool | str) else f"{value:,}")
