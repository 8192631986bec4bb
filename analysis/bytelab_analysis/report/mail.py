"""A run as a mail for the kernel's lists: one table, with the significant rows marked.

The table follows the reports of Arm's Fastpath. No figure sums up its rows.
"""

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import groupby

from bytelab_analysis.counts import Changes, changes, format_shift
from bytelab_analysis.document.blocks import Block, Command, Entry, Items, Section, Table, Text
from bytelab_analysis.document.shortening import Room
from bytelab_analysis.model import Plan
from bytelab_analysis.profiles import Profiles
from bytelab_analysis.report.circumstances import circumstances
from bytelab_analysis.report.patch import patches
from bytelab_analysis.report.sections.causes import cause_sentences
from bytelab_analysis.report.sections.patch import by_experiment, patch_lines, shares_in_words
from bytelab_analysis.report.sections.problems import problem_lines
from bytelab_analysis.report.tally import tally_of
from bytelab_analysis.results.doubts import BLIND, NOT_EXERCISED
from bytelab_analysis.results.metrics import (
    ALL_INSTRUCTIONS,
    KERNEL_INSTRUCTIONS,
    USER_INSTRUCTIONS,
    Metric,
    count_unit,
    from_and_to,
)
from bytelab_analysis.revisions.bisection import load_bisection
from bytelab_analysis.revisions.gate import CellOutcome, GateOutcome, cell_label, load_gate
from bytelab_analysis.rundir import Run
from bytelab_analysis.rundir.command import run_command
from bytelab_analysis.stats import Estimate
from bytelab_analysis.summary import Comparison, Summary
from bytelab_analysis.units import format_percent
from bytelab_analysis.wording.environments import unaffected_lines
from bytelab_analysis.wording.figures import format_result, how_far, result_label
from bytelab_analysis.wording.floors import why_no_ratio
from bytelab_analysis.wording.premises import premise_notes
from bytelab_analysis.wording.ratios import how_to_read, ratio_and_verdict, spell_ratio, with_metric
from bytelab_analysis.wording.words import counted, listed

_REGRESSION, _IMPROVEMENT, _OPEN = "(R)", "(I)", "(?)"
_MARKS = {"slower": _REGRESSION, "faster": _IMPROVEMENT}
_MOST_ROWS = 80  # beyond that, rows without a mark are left out, and then the smallest changes
_FUNCTIONS_BEHIND, _OTHER_COUNTS = 4, 2
_NOTES = Room(items=12, characters=500)


@dataclass(frozen=True)
class _Row:
    comparison: Comparison
    ratio: Estimate | None
    mark: str = ""
    why_open: str = ""
    exercised: bool = True

    @property
    def cell(self) -> tuple[str, str]:
        return self.comparison.candidate.experiment, self.comparison.candidate.name

    @property
    def size(self) -> float:
        return max(self.comparison.ratio.median, 1 / self.comparison.ratio.median)


def mail_blocks(run: Run) -> Iterator[Block]:
    summary, gate, bisection = Summary(run), load_gate(run), load_bisection(run)
    compared = [c for c in summary.comparisons if c.across_targets]
    compared = compared or [c for c in summary.comparisons if c.kind == "baseline"]
    if gate:
        cells = {(cell.experiment, cell.cell): cell for cell in gate.cells}
        rows = [_gated(row, cells[row.cell]) for row in map(_row, compared) if row.cell in cells]
        headline, sides, again = gate.headline, gate.commits, gate.reproduce
    elif bisection:
        rows = [*map(_row, compared)]
        headline, sides, again = bisection.headline, [*bisection.account], bisection.reproduce
    else:
        rows = [*map(_row, compared)]
        sides = [*_sides(run.plan)]
        headline, again = tally_of(summary, compared), run_command(run.plan, run.plan.experiments)
    rows = [row for row in rows if not row.comparison.unaffected]
    shown = [row for row in rows if row.exercised]
    yield Text(headline)
    yield Items([*sides, *circumstances(run)])
    # The counts of a cell that spins or paces itself say nothing, so it gets no row.
    tabled = [row for row in shown if row.ratio or row.mark != _OPEN or not run.plan.counted]
    yield from _comparisons(summary, tabled) if rows else _figures(summary)
    yield from _section("Behind the marked rows:", [*_behind(summary, shown)])
    for target, patch in patches(summary).items():
        tally, *lines = patch_lines(patch)
        whose = f"{target}: " if run.plan.targets[2:] else ""
        yield Section("", whose + tally, [Items(lines)])
    if idle := [row.cell for row in rows if not row.exercised]:
        names = listed(by_experiment(dict.fromkeys(idle), (row.cell for row in shown)), 12)
        yield Text(f"Not exercised, so not in the table: {counted(len(idle), 'cell')} of {names}.")
    yield from _not_judged(summary, shown, gate)
    if again:
        yield Section("", "To repeat it:", [Command(again)])
    elif run.plan.kind == "measure":
        yield Section("", "To repeat it, from the run's folder:", [Command("bytelab replay .")])


def _sides(plan: Plan) -> Iterator[str]:
    kernels = [*dict.fromkeys(map(plan.kernel_of, plan.targets))]
    environments = [each.name for each in plan.environments]
    for base, names in (("Base", kernels), ("Base environment", environments)):
        if names[1:]:
            yield from (f"{base}: {names[0]}", f"Against it: {listed(names[1:])}")


def _row(comparison: Comparison) -> _Row:
    ratio = None if why_no_ratio(comparison) else comparison.ratio
    if comparison.verdict != "inconclusive":
        return _Row(comparison, ratio, _MARKS.get(comparison.verdict, ""))
    exercised = not comparison.has_doubt(NOT_EXERCISED)
    return _Row(comparison, ratio, _OPEN, how_far(comparison), exercised)


def _gated(row: _Row, cell: CellOutcome) -> _Row:
    """The gate has the last word: it also knows of layouts, and of a counted run beside its own."""
    ratio = cell.over_layouts or cell.ratio
    if cell.outcome in ("doubted", "unconfirmed", "failed", "not compared"):
        why = f"{BLIND}: {cell.reason}" if cell.doubts == [BLIND] else cell.reason
        return _Row(row.comparison, ratio, _OPEN, why)
    mark, exercised = _MARKS.get(cell.outcome, ""), cell.outcome != "not exercised"
    return _Row(row.comparison, ratio, mark, exercised=exercised)


def _section(title: str, lines: Sequence[str]) -> Iterator[Section]:
    if lines:
        yield Section("", title, [Items(lines)])


def _label(summary: Summary, row: _Row) -> str:
    return f"{cell_label(*row.cell)} {_where(summary.run.plan, row.comparison)}".rstrip()


def _where(plan: Plan, found: Comparison) -> str:
    """Names the targets of a comparison, as far as the run has a choice of them."""
    if not plan.targets[2:]:
        return ""
    against = f" against {found.baseline.target}" if _varies_both(plan) else ""
    return f"on {found.candidate.target}{against}"


def _varies_both(plan: Plan) -> bool:
    return 1 < len(plan.environments) < len(plan.targets)


def _comparisons(summary: Summary, rows: Sequence[_Row]) -> Iterator[Block]:
    if not rows:
        return
    kept = rows
    if len(rows) > _MOST_ROWS:
        marked = sorted((r for r in rows if r.mark), key=lambda r: (r.mark == _OPEN, -r.size))
        chosen = {id(row) for row in marked[:_MOST_ROWS]}
        kept = [row for row in rows if id(row) in chosen]
    timed = not all(row.comparison.metric.counted for row in rows)
    table: list[Sequence[Entry] | str] = []
    if _varies_both(summary.run.plan):
        kept = sorted(kept, key=lambda row: row.comparison.across_environments)
    for heading, group in groupby(kept, lambda row: _heading(summary, row)):
        table += [heading, *(_entries(row, _usual(rows))[: 4 if timed else 3] for row in group)]
    yield Text(_legend(summary, rows, timed))
    yield Table(["Benchmark", "Base", "Ratio", "95% interval"][: 4 if timed else 3], table)
    if rest := len(rows) - len(kept):
        marks = Counter(row.mark for row in rows) - Counter(row.mark for row in kept)
        which = listed([f"{n:,} {mark or 'unmarked'}" for mark, n in sorted(marks.items())])
        yield Text(f"{rest:,} more rows are left out: {which}.")


def _heading(summary: Summary, row: _Row) -> str:
    ours, theirs = row.comparison.candidate, row.comparison.baseline
    if not row.comparison.across_targets:
        return f"{ours.experiment}, against {theirs.name}"
    return ", ".join(filter(None, [ours.experiment, _where(summary.run.plan, row.comparison)]))


def _usual(rows: Sequence[_Row]) -> Metric:
    """The count that goes without saying."""
    counts = {row.comparison.instructions for row in rows}
    return counts.pop() if len(counts) == 1 else KERNEL_INSTRUCTIONS


def _entries(row: _Row, usual: Metric) -> list[Entry]:
    found, name = row.comparison, row.comparison.candidate.name
    metric = found.metric
    figure, interval = spell_ratio(row.ratio, metric, found.rule.margin) if row.ratio else ("", "")
    return [
        Entry(name if metric == usual else with_metric(name, metric)),
        Entry(format_result(found.baseline, metric)[0].removesuffix(" (emulated)")),
        Entry(figure or "no ratio", tag=row.mark),
        Entry(interval),
    ]


def _legend(summary: Summary, rows: Sequence[_Row], timed: bool) -> str:
    first, *later = summary.run.plan.targets
    sides = "each cell over its baseline"
    if rows[0].comparison.across_targets:
        sides = f"{f'each {rows[0].comparison.kind}' if later[1:] else later[0]} over {first}"
    if _varies_both(summary.run.plan):
        sides = "each heading's first side over its second"
    metrics = [row.comparison.metric for row in rows]
    reading = how_to_read(metrics)
    if not timed:
        other = ", unless a row names another count" if set(metrics) != {_usual(rows)} else ""
        reading = f"It is of {_usual(rows).label}{other}, and above 1x is more."
    extent = "its whole interval" if timed else "every round"
    margin = format_percent(summary.run.plan.margin)
    marks = f"(R)/(I) = regression/improvement, with {extent} beyond {margin}"
    unjudged = "; (?) = not judged" if any(row.mark == _OPEN for row in rows) else ""
    return f"The ratio is {sides}. {reading} {marks}{unjudged}."


def _figures(summary: Summary) -> Iterator[Block]:
    """For a run that compares nothing."""
    results = [result for result in summary.results if result.ok]
    rows: list[Sequence[Entry] | str] = []
    for experiment, group in groupby(results[:_MOST_ROWS], lambda result: result.experiment):
        figures = (
            [result_label(r) if r.environment else r.name, *format_result(r, summary.metric(r))]
            for r in group
        )
        rows += [experiment, *([*map(Entry, texts)] for texts in figures)]
    extent = "Spread" if summary.run.plan.counted else "95% interval"
    yield Table(["Benchmark", "Median", extent], rows)
    if rest := len(results[_MOST_ROWS:]):
        yield Text(f"{rest:,} more rows are left out.")


def _behind(summary: Summary, rows: Sequence[_Row]) -> Iterator[str]:
    moved = [row for row in rows if row.mark in _MARKS.values()]
    moved = sorted(moved, key=lambda row: (row.mark != _REGRESSION, -row.size))[:_MOST_ROWS]
    yield from cause_sentences(summary.run)[0]
    if not moved:
        return
    counts = {id(c): each for each in changes(summary) for c in each.comparisons}
    profiles = Profiles(summary.run)
    for row in moved:
        found = counts.get(id(row.comparison))
        words = _shifts(found, row) if found else shares_in_words(profiles, row.comparison)
        if words:
            yield f"{row.mark} {_label(summary, row)}: {words}"


def _shifts(found: Changes, row: _Row) -> str:
    """Where the row's own count moved most, and the weightiest other counts that moved."""
    metric, sample = row.comparison.metric, row.comparison.candidate.ok[0]
    by_function = metric in (KERNEL_INSTRUCTIONS, ALL_INSTRUCTIONS)
    shifts = found.functions if by_function else found.places.get(metric.name, [])
    unit, scale = count_unit(metric.unit_of(sample))
    told = [f"{shift.name} {format_shift(shift, scale)[2]}" for shift in shifts[:_FUNCTIONS_BEHIND]]
    parts = [f"{', '.join(told)} ({unit})"] if told else []
    if metric == ALL_INSTRUCTIONS and (user := row.comparison.by(USER_INSTRUCTIONS)):
        parts = [f"user instructions {ratio_and_verdict(user)}", *parts]
    others = [move for move in row.comparison.moves.values() if move.metric != metric]
    moved = [move for move in others if move.confirmed and move.is_material]
    for top in sorted(moved, key=lambda move: -move.worth)[:_OTHER_COUNTS]:
        amounts = from_and_to(top.before, top.after, top.metric.unit_of(sample))
        where = "".join(f" ({place.name})" for place in found.places.get(top.metric.name, [])[:1])
        parts.append(f"{top.metric.label} {amounts}{where}")
    return "; ".join(parts)


def _not_judged(
    summary: Summary, rows: Sequence[_Row], gate: GateOutcome | None
) -> Iterator[Block]:
    struck: dict[str, list[str]] = {}
    for row in sorted((row for row in rows if row.why_open), key=lambda row: -row.size):
        struck.setdefault(row.why_open, []).append(_label(summary, row))
    lines = [*unaffected_lines(summary.results)]
    lines += [f"{listed(labels, 3)}: {why}" for why, labels in struck.items()]
    yield from _NOTES.fit(_section("Cannot be judged:", lines))
    if gate and gate.time_it:
        yield Section("", "To time what counts cannot judge:", [Command(gate.time_it)])
    yield from _NOTES.fit(_section("Not measured:", problem_lines(summary.run)))
    yield from _NOTES.fit(_section("Notes:", gate.notes if gate else premise_notes(summary)))
