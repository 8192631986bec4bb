"""Counted kernels: what counts cannot see, and which functions gained and lost."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

from bytelab_analysis.counts import Changes, Shift, caveats, changes, format_shift
from bytelab_analysis.document.blocks import (
    Block,
    Entry,
    Fold,
    Section,
    Table,
    Text,
    profile_anchor,
)
from bytelab_analysis.document.shortening import Room
from bytelab_analysis.report.entries import ratio_entry, ratio_notes
from bytelab_analysis.report.subjects import Subject
from bytelab_analysis.results.metrics import (
    ALL_INSTRUCTIONS,
    BULK_BYTES,
    HIDDEN_COUNTS,
    KERNEL_INSTRUCTIONS,
    METRICS,
    Metric,
    count_unit,
)
from bytelab_analysis.summary import Comparison, Summary
from bytelab_analysis.wording.figures import format_result
from bytelab_analysis.wording.floors import why_no_ratio
from bytelab_analysis.wording.ratios import ratio_of, verdict_of
from bytelab_analysis.wording.words import counted, listed, prefixed

_MOST_FUNCTIONS, _MOST_PLACES = 25, 10
_OPEN_CELLS = 3
_BRIEF_ROOM, _BRIEF_ROOM_FOR_PLACES = Room(rows=9), Room(rows=4)


def counts_section(subjects: Sequence[Subject]) -> Section:
    blocks: list[Block] = []
    for subject in subjects:
        blocks += [Text(prefixed(subject.label, s), "note") for s in caveats(subject.summary)]
        ranked = _ranked(subject.summary)
        for place, each in enumerate(found for found in ranked if found.exercised):
            own = [*_tables(each), *ratio_notes(_totals(each))]
            if any(p.stacks.total for p in subject.profiles.select(each.experiment, each.cell)):
                own.append(
                    Text("", links=[("Flamegraphs", profile_anchor(each.experiment, each.cell))])
                )
            blocks.append(Fold(prefixed(subject.label, _title(each)), own, place < _OPEN_CELLS))
        if idle := [f"{each.experiment} {each.cell}" for each in ranked if not each.exercised]:
            text = f"Not exercised, so with no functions to show: {listed(idle)}."
            blocks.append(Text(prefixed(subject.label, text), "note"))
    return Section("counts", "Counted instructions", blocks)


def brief_counts(summary: Summary) -> Iterator[Section]:
    """The few cells whose counts moved most, even under the margin, and what counts cannot see."""
    moved = [each for each in _ranked(summary) if each.exercised and _has_moved(each)]
    for each in moved[:_OPEN_CELLS]:
        yield Section("", _title(each), [*_brief_tables(each)])
    rest = len(moved[_OPEN_CELLS:])
    more = [f"and {counted(rest, 'more cell')} in the report"] if rest else []
    yield from (Section("", "", [Text(sentence)]) for sentence in [*more, *caveats(summary)])


def _ranked(summary: Summary) -> list[Changes]:
    """Cells with a change or a doubt come first, and then the largest changes."""

    def rank(found: Changes) -> tuple[bool, float]:
        bulk = (
            c.moves[BULK_BYTES] for c in found.comparisons if c.metric == BULK_BYTES and c.moves
        )
        shares = [found.total.share, *(move.worth / found.total.before for move in bulk)]
        shares += [
            1 / c.ratio.median - 1 for c in found.comparisons if c.metric == ALL_INSTRUCTIONS
        ]
        return all(c.verdict == "same" for c in found.comparisons), -max(map(abs, shares))

    return sorted(changes(summary), key=rank)


def _title(found: Changes) -> str:
    """A sweep is told by its points' sum, unless another count than instructions speaks for one."""
    start = f"{found.experiment} {found.cell}: {found.target} against {found.baseline}"
    lead, *others = found.comparisons
    if others:
        if not (own := [c for c in found.comparisons if c.metric != KERNEL_INSTRUCTIONS]):
            return f"{start}, {found.total.share:+.2%} kernel instructions"
        lead = max(own, key=lambda c: max(c.ratio.median, 1 / c.ratio.median))
        start += f", at {lead.candidate.name}"
    label, ratio = lead.metric.label, ratio_of(lead)
    change = f"{ratio.figure} the {label}" if ratio else f"{label} {why_no_ratio(lead)}"
    return f"{start}, {change} ({verdict_of(lead) or 'no verdict'})"


def _in_each_count(comparison: Comparison) -> list[Comparison]:
    """The count that it is judged by comes first."""
    metrics = dict.fromkeys([comparison.metric, *METRICS.values()])
    return [found for m in metrics if m.counted and (found := comparison.by(m))]


def _has_moved(found: Changes) -> bool:
    counts = (each for c in found.comparisons for each in _in_each_count(c))
    is_judged = any(c.verdict != "same" for c in counts if c.metric not in HIDDEN_COUNTS)
    return bool(found.functions or found.places or is_judged)


def _totals(found: Changes) -> list[Comparison]:
    """A sweep has a comparison for each of its points, and so no totals."""
    return [] if found.comparisons[1:] else _in_each_count(found.comparisons[0])


def _tables(found: Changes) -> Iterator[Block]:
    if rows := [_total_row(each) for each in _totals(found)]:
        yield Table(["count", found.baseline, found.target, "ratio"], rows)
    sides = found.baseline, found.target
    yield from _cause_first(found, [_functions(found, sides)], [*_places(found, sides)])
    if found.functions:
        yield _shifts(
            f"category, {found.unit}", sides, [*found.categories, found.total], code=False
        )


def _brief_tables(found: Changes) -> Iterator[Block]:
    """The title names the kernels, and the counts that stood still are left out."""
    sides, rows = ("before", "after"), []
    for each in _totals(found):
        is_main = each.metric in (KERNEL_INSTRUCTIONS, found.comparisons[0].metric)
        has_verdict = each.verdict in ("faster", "slower") and each.metric not in HIDDEN_COUNTS
        if is_main or has_verdict or each.metric.name in found.places:
            name, before, after, ratio = _total_row(each)
            ratio = replace(ratio, tag="") if each.doubts else ratio
            figure, _, unit = after.text.partition(" ")
            figures = before.text.partition(" ")[0], figure
            rows.append([Entry(f"{name.text}, {unit}"), *map(Entry, figures), ratio])
    if rows:
        yield Table(["count", *sides, "ratio (spread)"], rows)
    functions = [*_BRIEF_ROOM.fit([_functions(found, sides)])]
    yield from _cause_first(found, functions, [*_BRIEF_ROOM_FOR_PLACES.fit(_places(found, sides))])
    if found.categories[1:] and any(c.verdict in ("faster", "slower") for c in found.comparisons):
        categories = _shifts(f"category, {found.unit}", sides, found.categories, code=False)
        yield from _BRIEF_ROOM.fit([categories])


def _cause_first(found: Changes, functions: list[Block], places: list[Block]) -> list[Block]:
    by_instructions = all(c.metric == c.instructions and not c.doubts for c in found.comparisons)
    return functions + places if by_instructions else places + functions


def _total_row(each: Comparison) -> list[Entry]:
    figures = (Entry(*format_result(side, each.metric)) for side in (each.baseline, each.candidate))
    ratio = ratio_entry(each) if ratio_of(each) else Entry(tag=verdict_of(each))
    return [Entry(each.metric.label), *figures, ratio]


def _functions(found: Changes, sides: Sequence[str]) -> Block:
    if not found.functions:
        return Text("No function's instructions changed by 0.05% of the cell's.", "note")
    return _shifts(f"function, {found.unit}", sides, found.functions[:_MOST_FUNCTIONS])


def _places(found: Changes, sides: Sequence[str]) -> Iterator[Table]:
    for name, shifts in found.places.items():
        yield _places_of(METRICS[name], shifts[:_MOST_PLACES], found, sides)


def _places_of(
    metric: Metric, shifts: Sequence[Shift], found: Changes, sides: Sequence[str]
) -> Table:
    """No shares are given, since the whole count may have been 0."""
    unit, scale = count_unit(metric.unit_of(found.comparisons[0].candidate.ok[0]))
    rows = [[Entry(s.name, code="name"), *map(Entry, format_shift(s, scale)[:3])] for s in shifts]
    return Table([f"{metric.label}, {unit}", *sides, "change"], rows)


def _shifts(title: str, sides: Sequence[str], shifts: Sequence[Shift], code: bool = True) -> Table:
    rows = [
        [
            Entry(shift.name, "patched" if shift.patched else "", code="name" if code else ""),
            *map(Entry, format_shift(shift)),
        ]
        for shift in shifts
    ]
    return Table([title, *sides, "change", "of all"], rows)
