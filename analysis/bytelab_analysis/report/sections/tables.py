"""An experiment's tables: one for each run or kernel, and one that sets them side by side."""

from collections.abc import Sequence

from bytelab_analysis.document.blocks import Block, Entry, Table, Text, without_empty_columns
from bytelab_analysis.model import Experiment, Value, spell
from bytelab_analysis.report.cell_words import label
from bytelab_analysis.report.entries import percent, ratio_entry, ratio_notes, result_entry
from bytelab_analysis.report.grouping import grouped
from bytelab_analysis.report.subjects import Column
from bytelab_analysis.results.metrics import Metric
from bytelab_analysis.summary import Comparison, Result
from bytelab_analysis.wording.figures import ratio_heading
from bytelab_analysis.wording.words import listed


def results_table(experiment: Experiment, column: Column) -> list[Block]:
    """The table, and what is needed to read it."""
    subject, results = column.subject, column.results(experiment.name)
    metric, further = column.metric(experiment.name), subject.summary.further_metrics(experiment)
    against = {id(r): found for r in results if (found := subject.against(r, "baseline"))}
    baselines = {id(comparison.baseline) for comparison in against.values()}
    ceilings = {id(r): found for r in results if (found := subject.summary.ceiling(r))}

    def row(result: Result) -> list[Entry]:
        ceiling, found = ceilings.get(id(result)), against.get(id(result))
        return [
            Entry(result.name, label(experiment, result)),
            result_entry(result, metric),
            Entry(tag="baseline") if id(result) in baselines else ratio_entry(found),
            ratio_entry(subject.against(result, "step")),
            *(_further(result, other, found) for other in further),
            _share(ceiling.ratio.median) if ceiling else Entry(),
            *(_fact(result.facts.get(key)) for key in experiment.show),
        ]

    headers = [
        *("cell", metric.label, f"{ratio_heading(metric)} to the baseline", "to the step before"),
        *(other.label for other in further),
        *("of ceiling", *(key.replace("_", " ") for key in experiment.show)),
    ]
    rows = [item if isinstance(item, str) else row(item) for item in grouped(results)]
    notes = []
    if len(baselines) > 1:
        notes.append(f"Each baseline differs from its cells in {listed([*experiment.baseline])}.")
    if tops := [f"{c.baseline.experiment}/{c.baseline.name}" for c in ceilings.values()]:
        notes.append(f"Ceilings: {listed([*dict.fromkeys(tops)])}.")
    return [
        without_empty_columns(Table(headers, rows)),
        *ratio_notes([*against.values()]),
        *([Text(" ".join(notes), "note")] if notes else []),
    ]


def _further(result: Result, metric: Metric, found: Comparison | None) -> Entry:
    """Its figure, over its own ratio to the baseline."""
    if metric not in result.metrics:
        return Entry()
    own = result_entry(result, metric)
    if not (found := found and found.by(metric)) or found.doubts:  # told once, beside the speed
        return own
    if found.note and found.ratio.low:  # such as too little of it to measure
        return Entry(own.text, own.detail, remark=found.note)
    return ratio_entry(found, lead=f"{own.text} ({own.detail})")


def side_by_side(experiment: Experiment, columns: Sequence[Column]) -> list[Block]:
    by_name = [{r.name: r for r in column.results(experiment.name)} for column in columns]
    cells = {name: result for results in by_name for name, result in results.items()}
    labels = {id(r): c.label for c, rs in zip(columns, by_name, strict=True) for r in rs.values()}
    headers = ["cell"]
    shown: list[Comparison] = []
    entries = {name: [Entry(name, label(experiment, result))] for name, result in cells.items()}
    for column, results in zip(columns, by_name, strict=True):
        across = {name: found for name, r in results.items() if (found := column.across(r))}
        other = next((labels[id(found.baseline)] for found in across.values()), "")
        metric = column.metric(experiment.name)
        further = column.subject.summary.further_metrics(experiment) if across else []
        headers += [column.label, f"{ratio_heading(metric)}, {column.label} to {other}"]
        headers += [f"{each.label}, {column.label}" for each in further]
        shown += across.values()
        for name, row in entries.items():
            result, found = results.get(name), across.get(name)
            row += [result_entry(result, metric), ratio_entry(found)]
            row += [_further(result, each, found) if result else Entry() for each in further]
    rows = [i if isinstance(i, str) else entries[i.name] for i in grouped([*cells.values()])]
    return [without_empty_columns(Table(headers, rows)), *ratio_notes(shown)]


def _share(share: float) -> Entry:
    return Entry(percent(share), share=min(share, 1))


def _fact(value: Value | None) -> Entry:
    if value is None:
        return Entry()
    return Entry(spell(value) if isinstance(value, bool | str) else f"{value:,}")
