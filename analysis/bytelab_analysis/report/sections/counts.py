"""Counted kernels: what counts cannot see, and which functions gained and lost."""

from collections.abc import Iterator, Sequence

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
from bytelab_analysis.results.metrics import METRICS
from bytelab_analysis.summary import Comparison, Summary
from bytelab_analysis.wording.figures import format_result
from bytelab_analysis.wording.words import prefixed

_MOST_FUNCTIONS = 25
_OPEN_CELLS = 3
_BRIEF_ROOM = Room(rows=11)


def counts_section(subjects: Sequence[Subject]) -> Section:
    blocks: list[Block] = []
    for subject in subjects:
        blocks += [Text(prefixed(subject.label, s), "note") for s in caveats(subject.summary)]
        for place, each in enumerate(_ranked(subject.summary)):
            own = [*_tables(each), *ratio_notes(_totals(each))]
            if any(p.stacks.total for p in subject.profiles.select(each.experiment, each.cell)):
                own.append(
                    Text("", links=[("Flamegraphs", profile_anchor(each.experiment, each.cell))])
                )
            blocks.append(Fold(prefixed(subject.label, _title(each)), own, place < _OPEN_CELLS))
    return Section("counts", "Counted instructions", blocks)


def brief_counts(summary: Summary) -> Iterator[Section]:
    """The few cells whose counts moved most, and what counts cannot see."""
    moved = [each for each in _ranked(summary) if _has_moved(each)]
    for each in moved[:_OPEN_CELLS]:
        yield Section("", _title(each), [*_BRIEF_ROOM.fit(_tables(each))])
    more = (
        [f"and {len(moved) - _OPEN_CELLS} more cells in the report"] if moved[_OPEN_CELLS:] else []
    )
    yield from (Section("", "", [Text(sentence)]) for sentence in [*more, *caveats(summary)])


def _ranked(summary: Summary) -> list[Changes]:
    return sorted(changes(summary), key=lambda each: -abs(each.total.share))


def _title(found: Changes) -> str:
    return (
        f"{found.experiment} {found.cell}: {found.target} against {found.baseline}, "
        f"{found.total.share:+.1%} kernel instructions"
    )


def _in_each_count(comparison: Comparison) -> list[Comparison]:
    return [found for m in METRICS.values() if m.counted and (found := comparison.by(m))]


def _has_moved(found: Changes) -> bool:
    return any(each.verdict != "same" for c in found.comparisons for each in _in_each_count(c))


def _totals(found: Changes) -> list[Comparison]:
    """A sweep has a comparison for each of its points, and so no totals."""
    return [] if found.comparisons[1:] else _in_each_count(found.comparisons[0])


def _tables(found: Changes) -> Iterator[Block]:
    rows = [
        [
            Entry(each.metric.label),
            *(Entry(*format_result(side, each.metric)) for side in (each.baseline, each.candidate)),
            ratio_entry(each),
        ]
        for each in _totals(found)
    ]
    if rows:
        yield Table(["count", found.baseline, found.target, "ratio"], rows)
    if found.functions:
        yield _shifts("function", found.functions[:_MOST_FUNCTIONS], found)
        yield _shifts("category", [*found.categories, found.total], found)
    else:
        yield Text("No function's count changed by 0.05% of the cell's.", "note")


def _shifts(kind: str, shifts: Sequence[Shift], found: Changes) -> Table:
    headers = [f"{kind}, {found.unit}", found.baseline, found.target, "change", "of all"]
    rows = [
        [
            Entry(shift.name, code="name" if kind == "function" else ""),
            *map(Entry, format_shift(shift)),
        ]
        for shift in shifts
    ]
    return Table(headers, rows)
