"""One section a family, and within it one an experiment."""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence

from bytelab_analysis.document.blocks import (
    Block,
    Command,
    Entry,
    Figure,
    Fold,
    Section,
    Table,
    Text,
    experiment_anchor,
    profile_anchor,
    slug,
)
from bytelab_analysis.model import Experiment
from bytelab_analysis.report.charts import result_chart
from bytelab_analysis.report.entries import common_metric
from bytelab_analysis.report.grouping import search_winners
from bytelab_analysis.report.sections.environment_tables import across_environments
from bytelab_analysis.report.sections.tables import (
    hidden_counts_table,
    leading_counts,
    results_table,
    side_by_side,
)
from bytelab_analysis.report.sections.trust import noise_sentence
from bytelab_analysis.report.subjects import Column, Subject, all_columns, by_environment
from bytelab_analysis.rundir.command import run_command
from bytelab_analysis.wording.figures import command_line
from bytelab_analysis.wording.words import counted, prefixed

_MAX_OPEN_ROWS = 12


def family_sections(subjects: Sequence[Subject]) -> list[Section]:
    columns = [column for column in all_columns(subjects) if not column.is_missing]
    colours = {column.label: index for index, column in enumerate(columns)}
    experiments: dict[str, Experiment] = {}
    for subject in subjects:
        for experiment in subject.experiments:
            experiments.setdefault(experiment.name, experiment)
    planned = {cell.experiment for subject in subjects for cell in subject.run.plan.cells}
    families: dict[str, list[Block]] = defaultdict(list)
    for name, experiment in experiments.items():
        present = [column for column in columns or all_columns(subjects) if column.results(name)]
        if not present and name not in planned:
            continue  # an import of stacks alone
        blocks = list(_blocks(experiment, present, colours, alone=len(experiments) == 1))
        label = name if experiment.title not in ("", name) else ""
        section = Section(experiment_anchor(name), experiment.title or name, blocks, label)
        families[experiment.family].append(section)
    return [
        Section(f"family-{slug(family)}", f"Experiments: {family}" if family else "Experiments", b)
        for family, b in families.items()
    ]


def _blocks(
    experiment: Experiment, columns: Sequence[Column], colours: Mapping[str, int], alone: bool
) -> Iterator[Block]:
    if experiment.description:
        yield Text(experiment.description)
    if not columns:
        yield Text("The run ended before it had results for this experiment.", "warning")
        return
    sides = {column.label: column.results(experiment.name) for column in columns}
    metric = columns[0].metric(experiment.name)
    alike = [r for c in columns for r in sides[c.label] if (r.mode.counted) == metric.counted]
    chart = result_chart(experiment, common_metric(alike, metric), sides, colours)
    if chart:
        for leading in dict.fromkeys(leading_counts(experiment, columns).values()):
            if own := result_chart(experiment, leading, sides, colours):
                yield Figure(slug(experiment.name, leading.name), own)
        yield Figure(slug(experiment.name), chart)
    else:
        reasons = [text for results in sides.values() for r in results for text in r.reasons]
        reasons = reasons or [f"nothing reported its {metric.label}"]
        yield Text(f"Not measured: {'; '.join([*dict.fromkeys(reasons)][:3])}", "warning")
    subjects = dict.fromkeys(column.subject for column in columns)
    for subject in subjects:
        for clash in subject.clashes:
            if clash.row.experiment == experiment.name:
                yield Text(prefixed(subject.label, clash.reason), "warning", [("Claims", "claims")])
        for best, cell, where in search_winners(subject.summary, experiment.name):
            yield Text(prefixed(subject.label, f"The fastest finalist is {best.name}{where}:"))
            yield Command(command_line(cell))

    count = max(map(len, sides.values()))
    room = _MAX_OPEN_ROWS if experiment.headline or alone else _MAX_OPEN_ROWS // 3
    shown = bool(chart and (experiment.headline or experiment.show or alone) and count <= room)
    for group in (group for subject in subjects for group in subject.by_kernel):
        if (present := [column for column in group if column in columns])[1:] and chart:
            summary = f"In each environment: {counted(count, 'cell')}"
            blocks = [*across_environments(experiment, present)]
            yield Fold(prefixed(present[0].machine_label, summary), blocks, shown)
    for group in by_environment(columns):
        where = f", in {group[0].environment}" if len(group) < len(columns) else ""
        summary = f"Side by side{where}: {counted(count, 'cell')}"
        yield Fold(summary, side_by_side(experiment, group), shown)
    for column in columns:
        summary = f"Table of {counted(len(sides[column.label]), 'cell')}"
        blocks = results_table(experiment, column)
        blocks += filter(None, [hidden_counts_table(experiment, column)])
        if controls := column.subject.controls.get((column.target, experiment.name)):
            blocks.append(Text(noise_sentence(controls), "note"))
        yield Fold(prefixed(column.label, summary), blocks, shown and len(columns) == 1)
    profiles = (p for subject in subjects for p in subject.profiles.select(experiment.name))
    if cells := [*dict.fromkeys(profile.cell for profile in profiles if profile.stacks.total)]:
        yield Text("Profiles:", "note", [(c, profile_anchor(experiment.name, c)) for c in cells])
    yield from _commands(experiment, columns[0].subject)


def _commands(experiment: Experiment, subject: Subject) -> Iterator[Block]:
    planned = (result.planned for result in subject.summary.select(experiment.name))
    cells = {cell.name: cell for cell in planned if cell}
    if not cells:
        return
    rows = [
        [Entry(name), Entry(command_line(cell), code="command")] for name, cell in cells.items()
    ]
    yield Fold("What each cell runs", [Table(["cell", ""], rows, prose=True)], minor=True)
    if subject.run.plan.compares_revisions:  # `bytelab run` cannot build their targets
        return
    again = run_command(subject.run.plan, [experiment])
    yield Text(
        f"To measure it again{'' if again else ', with the folder of this run for RUN'}:", "note"
    )
    yield Command(again or "bytelab replay RUN")
