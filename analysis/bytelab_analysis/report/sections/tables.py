"""An experiment's tables: one for each run or kernel, and one that sets them side by side.

A `brief` table, for a terminal, has the same entries in fewer columns, and no notes.
"""

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial

from bytelab_analysis.document.blocks import Block, Entry, Table, Text, without_empty_columns
from bytelab_analysis.model import Experiment, spell
from bytelab_analysis.report.cell_words import label
from bytelab_analysis.report.entries import percent, ratio_entry, ratio_notes, result_entry
from bytelab_analysis.report.grouping import grouped
from bytelab_analysis.report.subjects import Column
from bytelab_analysis.results.metrics import HARDWARE_COUNTS, HIDDEN_COUNTS, Metric
from bytelab_analysis.summary import Comparison, Result
from bytelab_analysis.wording.figures import shown_metric
from bytelab_analysis.wording.floors import why_no_ratio
from bytelab_analysis.wording.ratios import ratio_heading, ratio_of
from bytelab_analysis.wording.words import listed

Field = tuple[str, Callable[[Result], Entry]]  # a column's header, and how it reads a row's result
Compared = Callable[[Result], Comparison | None]


def results_table(experiment: Experiment, column: Column, brief: bool = False) -> list[Block]:
    """The table of one run or kernel, and what is needed to read it."""
    subject, results = column.subject, column.results(experiment.name)
    metric, against = column.metric(experiment.name), partial(subject.against, kind="baseline")
    compared = [found for result in results if (found := against(result))]
    baselines = {id(comparison.baseline) for comparison in compared}

    def to_baseline(result: Result) -> Entry:
        if id(result) in baselines:
            return Entry(tag="baseline")
        if compared and result.scale and not against(result):
            return Entry("not compared")
        return ratio_entry(against(result))

    own = partial(result_entry, metric=metric)
    terms = {shown_metric(result, metric) for result in results if result.scale}
    title = "score" if len(terms) > 1 else metric.label  # a suite may mix times and rates
    further = _further_fields(experiment, column, against, brief)
    facts: list[Field] = [
        (key.replace("_", " "), partial(fact_entry, key)) for key in experiment.show
    ]
    if brief:
        heading = f"{title} ({'spread' if metric.counted else '95% interval'})"
        main: list[Field] = [(heading, own), (ratio_heading(metric), to_baseline), *facts]
        return _brief(experiment, column.label, [r for r in results if r.ok], main, further)

    ceilings = {id(r): found for r in results if (found := subject.summary.ceiling(r))}
    fields: list[Field] = [
        (title, own),
        (f"{ratio_heading(metric)} to the baseline", to_baseline),
        ("to the step before", lambda result: ratio_entry(subject.against(result, "step"))),
        *further,
        ("of ceiling", lambda result: _share(ceilings.get(id(result)))),
        *facts,
    ]
    notes = []
    if len(baselines) > 1:
        notes.append(f"Each baseline differs from its cells in {listed([*experiment.baseline])}.")
    if tops := [f"{c.baseline.experiment}/{c.baseline.name}" for c in ceilings.values()]:
        notes.append(f"Ceilings: {listed([*dict.fromkeys(tops)])}.")
    return [
        _table([_names(experiment), *fields], results),
        *ratio_notes(compared),
        *([Text(" ".join(notes), "note")] if notes else []),
    ]


def hidden_counts_table(experiment: Experiment, column: Column) -> Table | None:
    """Each cell's locked operations, barriers, switches and misaligned bytes, if it has them."""
    results = [r for r in column.results(experiment.name) if HIDDEN_COUNTS[0] in r.metrics]
    fields: list[Field] = [(m.label, partial(result_entry, metric=m)) for m in HIDDEN_COUNTS]
    return _table([_names(experiment), *fields], results) if results else None


def side_by_side(
    experiment: Experiment, columns: Sequence[Column], brief: bool = False
) -> list[Block]:
    by_name = [{r.name: r for r in column.results(experiment.name)} for column in columns]
    cells = [*{name: result for results in by_name for name, result in results.items()}.values()]
    labels = {id(r): c.label for c, rs in zip(columns, by_name, strict=True) for r in rs.values()}
    led_by = leading_counts(experiment, columns)
    fields: list[Field] = []
    main: list[Field] = []
    shown: list[Comparison] = []
    for column, results in zip(columns, by_name, strict=True):
        across = [found for result in results.values() if (found := column.across(result))]
        other = labels.get(id(across[0].baseline), "the first run") if across else ""
        figures, further = _column_fields(experiment, column, other, led_by, brief)
        main += [_among(results, field) for field in figures]
        fields += [*main[-len(figures) :], *(_among(results, field) for field in further)]
        shown += across
    if brief:
        measured = [c for c in cells if any(c.name in own and own[c.name].ok for own in by_name)]
        if all(cell.mode.counted for cell in cells):  # other counts are shown where they moved
            rows = [[Entry(c.name), *(read(c) for _, read in main)] for c in measured]
            return [without_empty_columns(Table([experiment.name, *(h for h, _ in main)], rows))]
        return _brief(experiment, "", measured, main, [f for f in fields if f not in main])
    if columns[2:] and all(cell.mode.counted for cell in cells):  # or it would overflow the page
        fields = main
    return [_table([_names(experiment), *fields], cells), *ratio_notes(shown)]


def leading_counts(experiment: Experiment, columns: Sequence[Column]) -> dict[str, Metric]:
    """The cells that are judged by another count than their table's, with that count."""
    return {
        result.name: found.metric
        for column in columns
        for result in column.results(experiment.name)
        if (found := column.across(result)) and _has_own_count(found, column)
    }


def _has_own_count(found: Comparison, column: Column) -> bool:
    return found.metric.counted and found.metric != column.subject.summary.metric(found.candidate)


def _column_fields(
    experiment: Experiment, column: Column, other: str, led_by: dict[str, Metric], brief: bool
) -> tuple[list[Field], list[Field]]:
    """A column's figure and its ratio to `other`; and its further metrics, if it has an `other`."""
    metric = column.metric(experiment.name)
    is_terse = brief and metric.counted
    heading = f"{'ratio' if led_by else ratio_heading(metric)}, {column.label} to {other}"
    if is_terse:
        heading = "ratio" if led_by else ratio_heading(metric)
        if column.subject.columns[2:]:  # a wide table is split, perhaps just before this column
            heading = f"ratio of {column.label}"

    def figure(result: Result) -> Entry:
        entry = result_entry(result, led_by.get(result.name, metric) if metric.counted else metric)
        return replace(entry, detail="") if is_terse and result.status == "ok" else entry

    def ratio(result: Result) -> Entry:
        entry = ratio_entry(found := column.across(result))
        if found and result.name in led_by:
            entry = replace(entry, remark=_in_which_count(found, metric, entry.remark))
        return replace(entry, detail="") if is_terse else entry

    figures: list[Field] = [(column.label, figure), (heading, ratio)]
    further = _further_fields(experiment, column, column.across, brief) if other else []
    return figures, [(f"{header}, {column.label}", read) for header, read in further]


def _in_which_count(found: Comparison, usual: Metric, remark: str) -> str:
    """`in bulk bytes; kernel instructions 1.012x`"""
    parts = [f"in {found.metric.label}", remark]
    if found.metric != usual and (other := found.by(usual)):
        ratio = ratio_of(other)
        parts.append(f"{usual.label} {ratio.figure if ratio else why_no_ratio(other)}")
    return "; ".join(filter(None, parts))


def _among(results: dict[str, Result], field: Field) -> Field:
    """The field, reading the one of `results` that has the row's name."""
    header, read = field
    return header, lambda row: read(results[row.name]) if row.name in results else Entry()


def _names(experiment: Experiment) -> Field:
    return "cell", lambda result: Entry(result.name, label(experiment, result))


def _table(fields: Sequence[Field], results: Sequence[Result]) -> Table:
    rows = [
        item if isinstance(item, str) else [read(item) for _, read in fields]
        for item in grouped(results)
    ]
    return without_empty_columns(Table([header for header, _ in fields], rows))


def _brief(
    experiment: Experiment,
    where: str,
    results: Sequence[Result],
    main: Sequence[Field],
    further: Sequence[Field],
) -> list[Block]:
    """The further metrics get a table of their own."""

    def name(result: Result) -> Entry:
        return Entry(result.name)

    title = f"{experiment.name} on {where}" if where else experiment.name

    def terse_field(read: Callable[[Result], Entry], result: Result) -> Entry:
        return terse_entry(read(result))

    terse = [(header, partial(terse_field, read)) for header, read in further]
    tables = [_table([(title, name), *main], results), _table([("", name), *terse], results)]
    return [table for table in tables if table.headers[1:]]


def terse_entry(entry: Entry) -> Entry:
    """A further metric's median and verdict, with the ratio only where the two sides differ."""
    if not entry.lead:
        return Entry(lead=entry.text)
    ratio = entry.text if entry.tag in ("more", "less", "faster", "slower") else ""
    return Entry(ratio, tag=entry.tag, lead=entry.lead.rsplit(" (", 1)[0])


def _further_fields(
    experiment: Experiment, column: Column, compared: Compared, brief: bool
) -> list[Field]:
    """The hidden counts get a column only where the experiment asks for one.

    So do the hardware's, in a brief table of the lab's own experiments.
    """
    unasked = HIDDEN_COUNTS + (HARDWARE_COUNTS if brief and not experiment.source else ())
    metrics = column.subject.summary.further_metrics(experiment)
    metrics = [m for m in metrics if m not in unasked or m.name in experiment.also]
    return [(metric.label, partial(further_entry, metric, compared)) for metric in metrics]


def further_entry(metric: Metric, compared: Compared, result: Result) -> Entry:
    """The result's figure in a further metric, over its ratio in that metric."""
    if metric not in result.metrics:
        return Entry()
    own, found = result_entry(result, metric), compared(result)
    if not (found := found and found.by(metric)) or found.doubts:  # told once, beside the speed
        return own
    if found.note and found.ratio.low:  # such as too little of it to measure
        return replace(own, tag="", remark=found.note)
    return ratio_entry(found, lead=f"{own.text} ({own.detail})")


def _share(ceiling: Comparison | None) -> Entry:
    if not ceiling:
        return Entry()
    return Entry(percent(ceiling.ratio.median), share=min(ceiling.ratio.median, 1))


def fact_entry(key: str, result: Result) -> Entry:
    if (value := result.facts.get(key)) is None:
        return Entry()
    return Entry(spell(value) if isinstance(value, bool | str) else f"{value:,}")
