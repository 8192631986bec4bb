"""An experiment's cells against the environments of one machine or kernel."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

from bytelab_analysis.document.blocks import Block, Entry, Items, Table, without_empty_columns
from bytelab_analysis.model import Experiment
from bytelab_analysis.report.cell_words import label
from bytelab_analysis.report.entries import ratio_entry, ratio_notes, result_entry
from bytelab_analysis.report.environment_answers import gap, has_moved, span, tally
from bytelab_analysis.report.grouping import grouped
from bytelab_analysis.report.sections.tables import fact_entry, further_entry, terse_entry
from bytelab_analysis.report.subjects import Column
from bytelab_analysis.results.doubts import NOT_LOADED
from bytelab_analysis.results.metrics import HIDDEN_COUNTS, Metric
from bytelab_analysis.summary import Comparison, Result
from bytelab_analysis.wording.ratios import doubt_word, ratio_heading, verdict_of
from bytelab_analysis.wording.words import counted

Row = Sequence[Entry] | str
_MOST_STACKED = 4  # cells, each of which then has a line for every environment
_MOST_AGAINST_BASELINES = 12  # cells; the ratios within a sweep are left to the report


class _Grid:
    """The results of one experiment, by cell and column."""

    def __init__(self, experiment: Experiment, columns: Sequence[Column]) -> None:
        self.experiment, self.columns = experiment, columns
        self.summary = columns[0].subject.summary
        self._results = {(r.name, c.target): r for c in columns for r in c.results(experiment.name)}
        self.cells = [*{r.name: r for r in self._results.values() if r.ok}.values()]
        self._shown = next((c.metric(experiment.name) for c in self._measured()), None)

    def _measured(self) -> Iterator[Column]:
        return (c for c in self.columns if any(r.ok for r in c.results(self.experiment.name)))

    def result(self, cell: Result, column: Column) -> Result | None:
        return self._results.get((cell.name, column.target))

    def comparison(self, cell: Result, column: Column) -> Comparison | None:
        result = self.result(cell, column)
        return column.against_first_environment(result) if result else None

    def comparisons(self, cells: Sequence[Result], *columns: Column) -> list[Comparison]:
        found = (self.comparison(c, column) for c in cells for column in columns or self.columns)
        return [*filter(None, found)]

    def metric(self, cell: Result) -> Metric:
        """A counted cell is shown in the count that judges most of its environments."""
        judging = [c.metric for c in self.comparisons([cell]) if c.metric.counted]
        assert self._shown
        return max(judging, key=judging.count, default=self._shown)

    def ratio(self, cell: Result, column: Column, brief: bool = False) -> Entry:
        """A cell that was not affected gets no ratio, which would be read as the environment's.

        A `brief` one has a remark only where that explains its verdict.
        """
        if not (found := self.comparison(cell, column)):
            return Entry()
        if found.unaffected:
            return Entry(tag=verdict_of(found))
        entry = ratio_entry(found)
        if brief and entry.text and not found.stalls:
            entry = replace(entry, remark="")
        if found.metric.counted and found.metric != self.metric(cell):
            remark = "; ".join(filter(None, [f"in {found.metric.label}", entry.remark]))
            entry = replace(entry, remark=remark)
        return entry

    def entry(self, cell: Result, column: Column, brief: bool = False) -> Entry:
        """The cell's figure, over its ratio to the first environment if it has one."""
        result = self.result(cell, column)
        figure = result_entry(result, self.metric(cell))
        if not (result and self.comparison(cell, column)):
            return figure
        lead = f"{figure.text}, {figure.tag} in some rounds" if figure.tag else figure.text
        return replace(self.ratio(cell, column, brief), lead=lead)

    def name(self, cell: Result, labelled: bool = True) -> Entry:
        metric = self.metric(cell)
        details = [label(self.experiment, cell) if labelled else ""]
        if not metric.is_speed and (labelled or metric != self.metric(self.cells[0])):
            details.append(f"in {metric.label}")
        return Entry(cell.short_name, "; ".join(filter(None, details)))

    def widest(self, most: int) -> tuple[list[Result], list[Result]]:
        """The cells that get a row, and the rest. Where not all fit, only those that moved do."""
        if len(self.cells) <= most:
            return self.cells, []
        gaps = {
            cell.name: max(map(gap, moved))
            for cell in self.cells
            if (moved := [*filter(has_moved, self.comparisons([cell]))])
        }
        kept = sorted(gaps, key=lambda name: -gaps[name])[: most - 1]
        return [c for c in self.cells if c.name in kept], [
            c for c in self.cells if c.name not in kept
        ]

    def tally_row(self, cells: Sequence[Result]) -> list[Entry]:
        is_all = len(cells) == len(self.cells)
        name = f"all {len(cells):,} cells" if is_all else counted(len(cells), "other cell")
        found = (self.comparisons(cells, column) for column in self.columns)
        entries = (Entry(", ".join(tally(own)), span(own)) for own in found)
        return [Entry(name), *entries]

    def further_metrics(self) -> list[Metric]:
        metrics = self.summary.further_metrics(self.experiment)
        metrics = [m for m in metrics if m not in HIDDEN_COUNTS or m.name in self.experiment.also]
        return [m for m in dict.fromkeys([self._shown, *metrics]) if m and self._is_further(m)]

    def _is_further(self, metric: Metric) -> bool:
        return any(self.metric(cell) != metric for cell in self.cells)

    def further(self, metric: Metric, cell: Result, column: Column) -> Entry:
        result = self.result(cell, column)
        return (
            further_entry(metric, column.against_first_environment, result) if result else Entry()
        )


def overview_rows(experiment: Experiment, columns: Sequence[Column], most: int) -> list[Row]:
    """At most `most` rows, with an entry for each environment."""
    grid = _Grid(experiment, columns)
    shown, rest = grid.widest(most)
    rows: list[Row] = [[grid.name(c), *(grid.entry(c, k, True) for k in columns)] for c in shown]
    return [*rows, grid.tally_row(rest)] if rest else rows


def across_environments(experiment: Experiment, columns: Sequence[Column]) -> Iterator[Block]:
    """Every cell, and a table more for each further metric."""
    grid, names = _Grid(experiment, columns), [column.environment for column in columns]
    items = grouped(grid.cells)
    rows: list[Row] = [
        c if isinstance(c, str) else [grid.name(c), *(grid.entry(c, each) for each in columns)]
        for c in items
    ]
    yield Table(["cell", *names], rows)
    yield from _differing_facts(grid, grid.cells)
    for metric in grid.further_metrics():
        rows = [
            [Entry(cell.short_name), *(grid.further(metric, cell, each) for each in columns)]
            for cell in grid.cells
            if metric in cell.metrics
        ]
        yield Table([metric.label, *names], rows)
    yield from ratio_notes(grid.comparisons(grid.cells))


def brief_across_environments(
    experiment: Experiment, columns: Sequence[Column], most: int
) -> Iterator[Block]:
    """A few cells get a line for each environment, since three columns would not fit a terminal."""
    grid = _Grid(experiment, columns)
    title = f"{experiment.name} on {columns[0].kernel}" if columns[0].kernel else experiment.name
    is_few = len(grid.cells) <= _MOST_STACKED
    shown, rest = grid.widest(_MOST_STACKED if is_few else most)
    tables = _stacked(grid, title) if is_few else _wide(grid, title, shown)
    yield from (table for table in map(without_empty_columns, tables) if table.headers[1:])
    if rest:
        name, *tallies = grid.tally_row(rest)
        told = zip(columns, tallies, strict=True)
        lines = [f"  {column.environment}: {each.text}" for column, each in told if each.text]
        yield Items([f"{title}, {name.text}:", *lines])
    if len(grid.cells) <= _MOST_AGAINST_BASELINES and not grid.cells[0].mode.counted:
        yield _against_baselines(grid)


def _stacked(grid: _Grid, title: str) -> Iterator[Table]:
    metric, further = grid.metric(grid.cells[0]), grid.further_metrics()
    main: list[Row] = []
    more: list[Row] = []
    for cell in grid.cells:
        name = grid.name(cell, labelled=False)
        main.append(f"{name.text} ({name.detail})" if name.detail else name.text)
        more.append(name.text)
        for column in grid.columns:
            result, own = grid.result(cell, column), Entry(column.environment)
            ratio = grid.ratio(cell, column)
            if column is grid.columns[0] and grid.comparisons([cell]):
                ratio = Entry(tag="baseline")
            figure = result_entry(result, grid.metric(cell))
            if result and result.unaffected:
                figure, ratio = Entry(), Entry(tag=doubt_word([NOT_LOADED]))
            if grid.cells[1:]:
                figure = replace(figure, detail="")
                ratio = replace(ratio, remark=ratio.remark and f"{name.text}: {ratio.remark}")
            main.append([own, figure, ratio])
            if result and result.ok and not result.unaffected:
                figures = (terse_entry(grid.further(each, cell, column)) for each in further)
                more.append([own, *figures, *(fact_entry(k, result) for k in grid.experiment.show)])
    extent = "(spread)" if metric.counted else "(95% interval)"
    figures_heading = metric.label if grid.cells[1:] else f"{metric.label} {extent}"
    heading = f"{ratio_heading(metric) if metric.is_speed else 'ratio'} {extent}"
    yield Table([title, figures_heading, heading], main)
    facts = [key.replace("_", " ") for key in grid.experiment.show]
    yield Table(
        ["", *(each.label for each in further), *facts], more if grid.cells[1:] else more[1:]
    )


def _wide(grid: _Grid, title: str, shown: Sequence[Result]) -> Iterator[Table]:
    """The first environment's figure, and the others' ratios to it."""

    def entry(cell: Result, column: Column) -> Entry:
        if grid.comparison(cell, column):
            return grid.ratio(cell, column, brief=True)
        return replace(grid.entry(cell, column), detail="")

    rows: list[Row] = [
        c if isinstance(c, str) else [grid.name(c, False), *(entry(c, k) for k in grid.columns)]
        for c in grouped(shown)
    ]
    first, *others = (column.environment for column in grid.columns)
    yield Table([title, first, *(f"ratio of {name}" for name in others)], rows, terse=True)
    yield from _differing_facts(grid, shown)


def _differing_facts(grid: _Grid, cells: Sequence[Result]) -> Iterator[Table]:
    """What the experiment shows and an environment changed, such as where a buffer lies."""
    for key in grid.experiment.show:
        rows = []
        for cell in cells:
            results = (grid.result(cell, column) for column in grid.columns)
            facts = [fact_entry(key, r) if r and not r.unaffected else Entry() for r in results]
            if len({*facts} - {Entry()}) > 1:
                rows.append([Entry(cell.short_name), *facts])
        if rows:
            yield Table([key.replace("_", " "), *(c.environment for c in grid.columns)], rows)


def _against_baselines(grid: _Grid) -> Table:
    """Each cell's ratio to its experiment's baseline, within each environment."""
    columns, subject = grid.columns, grid.columns[0].subject
    rows, baselines = [], set()
    for cell in grid.cells:
        results = (grid.result(cell, column) for column in columns)
        found = [subject.against(result, "baseline") if result else None for result in results]
        baselines |= {c.baseline.name for c in found if c}
        if any(found):
            entries = (Entry() if c and c.unaffected else ratio_entry(c) for c in found)
            rows.append([Entry(cell.name), *(replace(each, remark="") for each in entries)])
    title = f"against {baselines.pop() if len(baselines) == 1 else 'its baseline'}"
    headers = [title, *(f"in {column.environment}" for column in columns)]
    return without_empty_columns(Table(headers, rows, terse=True))
