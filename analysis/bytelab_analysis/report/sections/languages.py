"""One table that sets languages side by side, from the rows that experiments declare for it."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from itertools import groupby

from bytelab_analysis.document.blocks import Block, Entry, Section, Table, experiment_anchor
from bytelab_analysis.model import Experiment
from bytelab_analysis.report.entries import common_metric, ratio_entry, ratio_notes, result_entry
from bytelab_analysis.report.subjects import Column, Subject, machines
from bytelab_analysis.summary import Comparison, compare


class _Row:
    """One task. Each language is compared with the first."""

    def __init__(self, column: Column, experiment: Experiment, task: str) -> None:
        self.experiment, self.task = experiment, task
        by_name = {result.name: result for result in column.results(experiment.name)}
        cells: Mapping[str, str] = experiment.languages[task]
        self.results = {name: by_name[cell] for name, cell in cells.items() if cell in by_name}
        self.comparisons: dict[str, Comparison] = {}
        if self.is_measured:
            first, *others = self.results.values()
            self._metric = common_metric([first, *others], column.metric(experiment.name))
            for language, result in [*self.results.items()][1:]:
                if result.status == "ok" and (found := compare(result, first, metric=self._metric)):
                    self.comparisons[language] = found

    @property
    def is_measured(self) -> bool:
        return sum(bool(result.ok) for result in self.results.values()) > 1

    def entries(self, languages: Sequence[str], brief: bool) -> Iterator[Entry]:
        anchor = experiment_anchor(self.experiment.name)
        yield Entry(self.task, links=[] if brief else [("figures", anchor)])
        for language in languages:
            entry = result_entry(self.results.get(language), self._metric)
            if found := self.comparisons.get(language):
                entry = ratio_entry(found, lead=entry.text)
                if entry.text:  # how far an open comparison got is in its experiment's table
                    entry = replace(entry, remark="")
            yield Entry(entry.lead or entry.text, tag=entry.tag) if brief else entry


def languages_section(subjects: Sequence[Subject], brief: bool = False) -> Section:
    """A `brief` table has only the medians and the verdicts."""
    blocks = [block for column in machines(subjects) for block in _table(column, brief)]
    return Section("languages", "Languages side by side", blocks)


def _table(column: Column, brief: bool) -> Iterator[Block]:
    declared = (_Row(column, e, task) for e in column.subject.experiments for task in e.languages)
    if not (rows := [row for row in declared if row.is_measured]):
        return
    languages = [*dict.fromkeys(language for row in rows for language in row.results)]
    lines: list[Sequence[Entry] | str] = []
    for family, members in groupby(rows, lambda row: row.experiment.family):
        lines.append(f"{family}, on {column.label}" if column.label else family)
        lines += ([*row.entries(languages, brief)] for row in members)
    yield Table(["task", *languages], lines)
    if not brief:
        yield from ratio_notes([found for row in rows for found in row.comparisons.values()])
