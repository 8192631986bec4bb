"""The cliffs that were confirmed, and the screening curves in which they were found."""

from collections.abc import Iterator, Sequence
from itertools import groupby

from bytelab_analysis.cliffs.model import PAGE, Cliff, CliffMap, Curve
from bytelab_analysis.document.blocks import (
    Block,
    Entry,
    Figure,
    Fold,
    Items,
    Section,
    Table,
    Text,
)
from bytelab_analysis.document.charts.model import Chart, Lines, Panel, Point, Series
from bytelab_analysis.report.subjects import Subject
from bytelab_analysis.stats import Estimate
from bytelab_analysis.units import GIB, format_size, format_time
from bytelab_analysis.wording.ratios import (
    Ratio,
    spell_ratio,
)
from bytelab_analysis.wording.words import counted, listed

_CLOSE_UP = 64  # distances before a cliff begins; at least twice as many follow
_CONTROLS = {
    "distance": "at other distances",
    "size": "a byte away",
    "next-page": "with that page present",
}
HOW_TO_READ = f"A distance is (destination - source) mod {PAGE:,}. Brackets hold 95% intervals."


def cliffs_section(subjects: Sequence[Subject]) -> Section:
    blocks: list[Block] = []
    for subject in subjects:
        if subject.cliffs and subject.label:
            own = list(_blocks(subject.cliffs, f"-{subject.number}"))
            blocks.append(Section(f"cliffs-{subject.number}", subject.label, own))
        elif subject.cliffs:
            blocks += _blocks(subject.cliffs, "")
    meaning = Text(
        "A cliff is a range of sizes or distances at which a copy is suddenly slow. " + HOW_TO_READ
    )
    return Section("cliffs", "Cliffs", [meaning, *blocks] if blocks else [])


def cliff_table(found: CliffMap) -> Iterator[Block]:
    """Each cliff with who meets it and what helps, and then what was not found."""
    if found.cliffs:
        headers = ["cliff", "slowdown", "who meets it", "what helps"]
        yield Table(headers, [*map(_row, found.cliffs)], prose=True)
    yield from _without_cliffs(found)


def cliff_headlines(found: CliffMap) -> Iterator[Block]:
    """Leaves it to the report to say who meets each cliff and what helps."""
    yield Items([f"{_name(cliff)}: {slowdown_of(cliff)} slower" for cliff in found.cliffs])
    yield from _without_cliffs(found)
    if found.cliffs:
        yield Text(HOW_TO_READ)


def slowdown_of(cliff: Cliff) -> Ratio:
    return spell_ratio(Estimate(cliff.slowdown, cliff.low, cliff.high, 0))


def _without_cliffs(found: CliffMap) -> Iterator[Text]:
    struck = {cliff.operation for cliff in found.cliffs}
    if clear := [operation for operation in found.screened if operation not in struck]:
        yield Text(f"No cliff was confirmed in {listed(clear, most=9)}.")
    for skip in found.skipped:
        status, tone = ("failed", "warning") if skip.failed else ("skipped", "note")
        yield Text(f"{status}: {skip.operation}: {skip.reason}", tone)


def _blocks(found: CliffMap, suffix: str) -> Iterator[Block]:
    yield from cliff_table(found)
    curves = [(curve, _cliffs_in(curve, found)) for curve in found.curves if curve.ns]
    caption = "Higher is faster. These are screening figures; only the shaded ranges are confirmed."
    if near := [_panel(curve, cliffs, close_up=True) for curve, cliffs in curves if cliffs]:
        yield Figure(f"cliffs--found{suffix}", Chart("Cliffs", caption, near))
    if whole := [_panel(curve, cliffs, close_up=False) for curve, cliffs in curves]:
        figure = Figure(f"cliffs--sweeps{suffix}", Chart("Screening sweeps", caption, whole))
        yield Fold(counted(len(whole), "whole sweep"), [figure])


def _cliffs_in(curve: Curve, found: CliffMap) -> list[Cliff]:
    own = [c for c in found.cliffs if (c.operation, c.axis) == (curve.operation, curve.axis)]
    return [cliff for cliff in own if curve.axis != "size" or cliff.distance == curve.distance]


def _name(cliff: Cliff) -> str:
    return f"{cliff.operation}: {cliff.where}"


def _row(cliff: Cliff) -> list[Entry]:
    calls = f"{format_time(cliff.slow_ns)} against {format_time(cliff.fast_ns)} "
    calls += _CONTROLS[cliff.axis]
    calls += f", for {format_size(cliff.size)}" if cliff.size else ""
    helps = Entry("nothing that was tried")
    if fix := cliff.workaround:
        gain = spell_ratio(Estimate(fix.speedup, fix.low, fix.high, 0))
        helps = Entry(fix.action, f"measured {gain} faster")
    return [
        Entry(_name(cliff), "; ".join(_place(cliff))),
        Entry(f"{slowdown_of(cliff)} slower", calls if cliff.slow_ns else ""),
        Entry(cliff.sufferers),
        helps,
    ]


def _place(cliff: Cliff) -> Iterator[str]:
    if cliff.edges:
        yield f"it is a slope, with no exact edge: {cliff.edges}"
    if cliff.operation.endswith("write") and cliff.period == PAGE:
        first, last = -cliff.last % PAGE, -cliff.first % PAGE
        yield f"the buffer is the source, so its page offset is {first:,} to {last:,}"


def _panel(curve: Curve, cliffs: Sequence[Cliff], close_up: bool) -> Panel:
    calls = zip(curve.x, curve.ns, strict=False)
    if curve.axis == "size":
        title = f"{curve.operation} at distance {curve.distance:,}"
        speeds = {size: size * 1e9 / GIB / ns for size, ns in calls}
    else:
        title = f"{curve.operation} of {format_size(curve.size)}"
        speeds = {distance: curve.size * 1e9 / GIB / ns for distance, ns in calls}
    if close_up and curve.axis == "distance" and len(speeds) == PAGE:
        first, edges = cliffs[0].first, cliffs[0].edges
        reach = _CLOSE_UP + max((edges.last[1] - first) % PAGE if edges else 0, _CLOSE_UP)
        near = range(first - _CLOSE_UP, first + reach)
        speeds = {distance: speeds[distance % PAGE] for distance in near}

    runs = groupby(speeds, lambda value: any(cliff.contains(value) for cliff in cliffs))
    ranges = [list(values) for inside, values in runs if inside]
    points = [Point(at, Estimate(speed, None, None, 1)) for at, speed in speeds.items()]
    top, shaded = max(speeds.values()), [(values[0], values[-1]) for values in ranges]
    return Lines(title, [Series("s0", points)], curve.axis, "GiB/s", (0, top), shaded=shaded)
