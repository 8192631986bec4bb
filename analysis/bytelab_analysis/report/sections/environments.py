"""Cells against environments, and what each environment was."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

from bytelab_analysis.document.blocks import (
    Block,
    Entry,
    Fold,
    Headlines,
    Items,
    Section,
    Table,
    Text,
    without_empty_columns,
)
from bytelab_analysis.report.entries import ratio_notes
from bytelab_analysis.report.environment_answers import ANCHOR, environment_headlines
from bytelab_analysis.report.sections.environment_tables import overview_rows
from bytelab_analysis.report.subjects import Column, Subject
from bytelab_analysis.rundir import Run
from bytelab_analysis.wording.environments import (
    definition,
    missing_environments,
    recorded,
    unaffected_lines,
    version_lines,
    version_of,
    versions,
)
from bytelab_analysis.wording.ratios import how_to_read
from bytelab_analysis.wording.words import prefixed

_ROWS, _FEWEST_ROWS = 24, 3  # of the overview, and of each experiment in it
_MOST_OPEN_ROWS = 60


def environments_section(subjects: Sequence[Subject]) -> Section:
    blocks: list[Block] = []
    for subject in subjects:
        if subject.run.plan.environments:
            own = [*_blocks(subject)]
            blocks += [Fold(subject.label, own, True)] if subject.label else own
    compares = any(subject.run.plan.environments[1:] for subject in subjects)
    return Section(ANCHOR, "Where the environment matters" if compares else "Environment", blocks)


def _blocks(subject: Subject) -> Iterator[Block]:
    if headlines := [*environment_headlines(subject)]:
        yield Headlines(headlines)
    for name, reason in missing_environments(subject.run).items():
        yield Text(f"Nothing ran in {name}: {reason}", "warning")
    for columns in subject.by_kernel:
        if (present := [c for c in columns if not c.is_missing])[1:]:
            yield _overview(subject, present)
    yield from (
        Text(f"Doubt {line}.", "note") for line in unaffected_lines(subject.summary.results)
    )
    yield _versions(subject.run)
    files = [
        [Entry(each.name), Entry(path, code="name"), Entry(digest, code="name")]
        for each in subject.run.plan.environments
        for path, digest in recorded(subject.run, each).get("files", {}).items()
    ]
    if files:
        table = Table(["environment", "file", "SHA-256"], files, prose=True)
        yield Fold("The files of each environment", [table], minor=True)


def _overview(subject: Subject, columns: Sequence[Column]) -> Fold:
    """Every cell of a small run. Of a large one, the widest gaps, and a tally of the rest."""
    counts = [len(columns[0].results(each.name)) for each in subject.experiments]
    most = _ROWS if sum(counts) <= _ROWS else max(_ROWS // len(counts), _FEWEST_ROWS)
    rows: list[Sequence[Entry] | str] = []
    for experiment in subject.experiments:
        if own := overview_rows(experiment, columns, most):
            rows += [experiment.name, *own] if subject.experiments[1:] else own
    targets = {column.target for column in columns}
    found = [c for c in subject.summary.comparisons if c.across_environments]
    found = [c for c in found if c.candidate.target in targets and not c.unaffected]
    blocks: list[Block] = [Table(["cell", *(column.environment for column in columns)], rows)]
    if found:
        reading = how_to_read(c.metric for c in found)
        blocks += [Text(f"Each ratio is to {columns[0].environment}. {reading}", "note")]
    on = f", on {columns[0].kernel}" if columns[0].kernel else ""
    title = f"Cells against environments{on}"
    return Fold(title, [*blocks, *ratio_notes(found)], len(rows) <= _MOST_OPEN_ROWS)


def _versions(run: Run) -> Table:
    missing = missing_environments(run)
    known = {each.name: versions(run, each) for each in run.plan.environments}
    subjects = [*dict.fromkeys(what for own in known.values() for what in own)]
    shared = [what for what in subjects if sum(what in own for own in known.values()) > 1]
    rows = []
    for each in run.plan.environments:
        own = known[each.name]
        rest = ", ".join(version_of(what, v) for what, v in own.items() if what not in shared)
        name = Entry(each.name, each.description)
        rows.append(
            [
                replace(name, tag="missing") if each.name in missing else name,
                Entry(definition(each)),
                *(Entry(own.get(what, "")) for what in shared),
                Entry(rest),
            ]
        )
    headers = ["environment", "what it sets", *shared, "other versions" if shared else "versions"]
    return without_empty_columns(Table(headers, rows, prose=True))


def brief_environments(subject: Subject) -> Iterator[Section]:
    """The versions, the cells that an environment did not affect, and then the answers."""
    lines = [f"  {name}: {text}" for name, text in version_lines(subject.run)]
    if lines:
        yield Section("", "Environments", [Items(lines)])
    if doubts := [*unaffected_lines(subject.summary.results)]:
        yield Section("", "", [Items(doubts)])
    if answers := [prefixed(h.topic, h.sentence) for h in environment_headlines(subject)]:
        yield Section("", "", [Items(answers)])
