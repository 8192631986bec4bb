"""The short account of a run that a terminal gets: the report's own tables, and fewer of them."""

from collections.abc import Iterator, Sequence

from bytelab_analysis.decisions.quality import judge_quality, load_sentences
from bytelab_analysis.decisions.questions import is_asked
from bytelab_analysis.document.blocks import Block, Items, Section, Text
from bytelab_analysis.document.shortening import Room
from bytelab_analysis.model import Experiment
from bytelab_analysis.report.grouping import search_winners
from bytelab_analysis.report.sections.causes import cause_blocks
from bytelab_analysis.report.sections.cliffs import cliff_headlines
from bytelab_analysis.report.sections.counts import brief_counts
from bytelab_analysis.report.sections.environment_tables import brief_across_environments
from bytelab_analysis.report.sections.environments import brief_environments
from bytelab_analysis.report.sections.languages import languages_section
from bytelab_analysis.report.sections.patch import brief_patches
from bytelab_analysis.report.sections.problems import problem_lines
from bytelab_analysis.report.sections.tables import results_table, side_by_side
from bytelab_analysis.report.sections.transports import transports_section
from bytelab_analysis.report.subjects import Subject, by_environment, load_subjects
from bytelab_analysis.results.doubts import NOT_EXERCISED
from bytelab_analysis.rundir import Run
from bytelab_analysis.summary import Comparison, Summary
from bytelab_analysis.wording.doubts import doubt_lines
from bytelab_analysis.wording.figures import command_line
from bytelab_analysis.wording.premises import premise_notes
from bytelab_analysis.wording.ratios import ratio_of

_ROOM, _ROOM_FOR_HEADLINES = Room(rows=24), Room(rows=8)


def brief_account(run: Run) -> list[Section]:
    [subject] = load_subjects([run])
    only_headlines = run.plan.headlines_only
    room = _ROOM_FOR_HEADLINES if only_headlines else _ROOM
    sections = [
        _untitled([*room.fit(_experiment(subject, experiment, room.rows or 0))])
        for experiment in run.plan.experiments
        if experiment.headline or not only_headlines
    ]
    sections.append(_untitled(cause_blocks(run)))
    sections.append(problems_and_notes(subject.summary))
    if subject.cliffs:
        sections.append(Section("", "Cliffs", [*cliff_headlines(subject.cliffs)]))
    sections.append(languages_section([subject], brief=True))
    sections += brief_patches(subject.summary)
    sections += [transports_section([subject]), *brief_counts(subject.summary)]
    sections += [*brief_environments(subject), _quality(subject)]
    return [section for section in sections if section.blocks]


def problems_and_notes(summary: Summary) -> Section:
    """What was skipped or failed, and what the footprints made the lab do."""
    notes = [f"note: {note}" for note in premise_notes(summary)]
    return _untitled([*map(Text, [*problem_lines(summary.run), *notes])])


def _untitled(blocks: Sequence[Block]) -> Section:
    return Section("", "", blocks)


def _experiment(subject: Subject, experiment: Experiment, most_rows: int) -> Iterator[Block]:
    summary, name = subject.summary, experiment.name
    columns = [column for column in subject.columns if any(r.ok for r in column.results(name))]
    comparisons = [c for c in summary.comparisons if c.candidate.experiment == name]
    for group in by_environment(columns):
        yield from side_by_side(experiment, group, brief=True)
    has_own_tables = experiment.show or any(c.kind == "baseline" for c in comparisons)
    has_own_tables = has_own_tables and not subject.run.plan.counted
    for group in subject.by_kernel:
        present = [column for column in group if column in columns]
        if present[1:]:
            yield from brief_across_environments(experiment, present, most_rows)
        elif present and (has_own_tables or not columns[1:]):
            yield from results_table(experiment, present[0], brief=True)
    if not (columns[1:] and subject.run.plan.counted):
        yield Items([*_noise_floor(comparisons)])
    if not all(comparison.paired for comparison in comparisons):
        yield Text("unpaired: the commands did not take turns, so drift looks like a difference")
    asked = [c for c in comparisons if not c.doubts or is_asked(summary, c)]
    notes = dict.fromkeys(c.note for c in asked if c.note and not c.doubts)
    # The rest are told once for the whole run.
    own = (c for c in asked if not (c.has_doubt(NOT_EXERCISED) or c.unaffected))
    yield Items([*notes, *doubt_lines(own)])
    for _, cell, where in search_winners(summary, name):
        yield Text(f"fastest here{where}: {command_line(cell)}")


def _noise_floor(comparisons: Sequence[Comparison]) -> Iterator[str]:
    if controls := [c for c in comparisons if c.kind == "control" and ratio_of(c)]:
        middle = sorted(controls, key=lambda c: c.ratio.median)[len(controls) // 2]
        yield f"noise floor, the baseline against itself: {ratio_of(middle)}"


def _quality(subject: Subject) -> Section:
    """Says what the run could resolve, and what else was running."""
    run = subject.run
    doubts = doubt_lines(c for c in subject.summary.comparisons if c.has_doubt(NOT_EXERCISED))
    load = [] if run.plan.counted else load_sentences(run.manifest.get("load", {}))
    text = " ".join([*judge_quality(subject.summary).sentences(run.plan.counted), *load])
    return _untitled([Text(line) for line in [*doubts, text] if line])
