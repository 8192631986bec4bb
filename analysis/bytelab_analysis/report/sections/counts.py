"""Counted kernels: what counts cannot see, and which functions gained and lost."""

from collections.abc import Sequence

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
from bytelab_analysis.report.entries import ratio_entry, ratio_notes
from bytelab_analysis.report.subjects import Subject
from bytelab_analysis.results.metrics import METRICS
from bytelab_analysis.wording.figures import format_result
from bytelab_analysis.wording.words import prefixed

_MOST_FUNCTIONS = 25
_OPEN_CELLS = 3


def counts_section(subjects: Sequence[Subject]) -> Section:
    blocks: list[Block] = []
    for subject in subjects:
        blocks += [Text(prefixed(subject.label, s), "note") for s in caveats(subject.summary)]
        ranked = sorted(changes(subject.summary), key=lambda each: -abs(each.total.share))
        for place, each in enumerate(ranked):
            title = (
                f"{each.experiment} {each.cell}: {each.target} against {each.baseline}, "
                f"{each.total.share:+.1%} kernel instructions"
            )
            own = _tables(each)
            if any(p.stacks.total for p in subject.profiles.select(each.experiment, each.cell)):
                own.append(
                    Text("", links=[("Flamegraphs", profile_anchor(each.experiment, each.cell))])
                )
            blocks.append(Fold(prefixed(subject.label, title), own, place < _OPEN_CELLS))
    return Section("counts", "Counted instructions", blocks)


def _tables(found: Changes) -> list[Block]:
    tables: list[Block] = _totals(found) if len(found.comparisons) == 1 else []
    if not found.functions:
        return [*tables, Text("No function's count changed by 0.05% of the cell's.", "note")]
    functions = _shifts("function", found.functions[:_MOST_FUNCTIONS], found)
    return [*tables, functions, _shifts("category", [*found.categories, found.total], found)]


def _totals(found: Changes) -> list[Block]:
    compared = [c for m in METRICS.values() if m.counted and (c := found.comparisons[0].by(m))]
    rows = [
        [
            Entry(each.metric.label),
            *(Entry(*format_result(side, each.metric)) for side in (each.baseline, each.candidate)),
            ratio_entry(each),
        ]
        for each in compared
    ]
    return [Table(["count", found.baseline, found.target, "ratio"], rows), *ratio_notes(compared)]


def _shifts(kind: str, shifts: Sequence[Shift], found: Changes) -> Table:
    headers = [
        f"{kind}, {found.unit}",
        found.baseline,
        found.target,
        "change",
        "as a share of the total",
    ]
    rows = [
        [
            Entry(shift.name, code="name" if kind == "function" else ""),
            *map(Entry, format_shift(shift)),
        ]
        for shift in shifts
    ]
    return Table(headers, rows)
