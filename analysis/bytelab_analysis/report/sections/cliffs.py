"""The cliffs that were confirmed, and the screening curves in which they were found."""

from collections.abc import Iterator, Sequence
from itertools import groupby

from bytelab_analysis.cliffs.model import PAGE, Cliff, CliffMap, Curve
from bytelab_analysis.figures import format_ratio
from bytelab_analysis.report.charts.axes import number_axis, value_axis
from bytelab_analysis.report.charts.lines import Point, Series, line_panel
from bytelab_analysis.report.charts.model import Chart, Panel
from bytelab_analysis.report.document import (
    Block,
    Entry,
    Figure,
    Fold,
    Section,
    Table,
    Text,
    counted,
    listed,
    without_empty_columns,
)
from bytelab_analysis.report.subjects import Subject
from bytelab_analysis.stats import Estimate
from bytelab_analysis.units import GIB, format_size, format_time

_CLOSE_UP = 64  # distances before a cliff begins; twice as many follow


def cliffs_section(subjects: Sequence[Subject]) -> Section:
    blocks: list[Block] = []
    for subject in subjects:
        if subject.cliffs and subject.label:
            own = list(_blocks(subject.cliffs, f"-{subject.number}"))
            blocks.append(Section(f"cliffs-{subject.number}", subject.label, own))
        elif subject.cliffs:
            blocks += _blocks(subject.cliffs, "")
    meaning = Text(
        "A cliff is a range of sizes or distances at which a copy is suddenly slow. "
        f"The distance is (destination - source) mod {PAGE:,}."
    )
    return Section("cliffs", "Cliffs", [meaning, *blocks] if blocks else [])


def _blocks(found: CliffMap, suffix: str) -> Iterator[Block]:
    if found.cliffs:
        headers = ["cliff, and who meets it", "slowdown", "what helps"]
        yield without_empty_columns(Table(headers, [*map(_row, found.cliffs)], prose=True))
    struck = {cliff.operation for cliff in found.cliffs}
    if clear := [operation for operation in found.screened if operation not in struck]:
        yield Text(f"No cliff was confirmed in {listed(clear, most=9)}.")
    for skip in found.skipped:
        what = "The probe failed for" if skip.failed else "Not screened:"
        yield Text(f"{what} {skip.operation}: {skip.reason}", "warning" if skip.failed else "note")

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


def _times(median: float, low: float, high: float) -> str:
    return format_ratio(Estimate(median, low, high, 0))


def _row(cliff: Cliff) -> list[Entry]:
    calls = f"{format_time(cliff.slow_ns)} against {format_time(cliff.fast_ns)}"
    calls += f" for {format_size(cliff.size)}" if cliff.size else ""
    helps = Entry("nothing that was tried")
    if fix := cliff.workaround:
        helps = Entry(fix.action, f"{_times(fix.speedup, fix.low, fix.high)} as fast")
    return [
        Entry(f"{cliff.operation} at {cliff.where}", cliff.sufferers),
        Entry(_times(cliff.slowdown, cliff.low, cliff.high), calls if cliff.slow_ns else ""),
        helps,
    ]


def _panel(curve: Curve, cliffs: Sequence[Cliff], close_up: bool) -> Panel:
    calls = zip(curve.x, curve.ns, strict=False)
    if curve.axis == "size":
        title = f"{curve.operation} at distance {curve.distance:,}"
        speeds = {size: size * 1e9 / GIB / ns for size, ns in calls}
    else:
        title = f"{curve.operation} of {format_size(curve.size)}"
        speeds = {distance: curve.size * 1e9 / GIB / ns for distance, ns in calls}
    if close_up and curve.axis == "distance" and len(speeds) == PAGE:
        near = range(cliffs[0].first - _CLOSE_UP, cliffs[0].first + 2 * _CLOSE_UP)
        speeds = {distance: speeds[distance % PAGE] for distance in near}

    runs = groupby(speeds, lambda value: any(cliff.contains(value) for cliff in cliffs))
    ranges = [list(values) for inside, values in runs if inside]
    series = Series("s0", [Point(*point) for point in speeds.items()], marked=False)
    x = number_axis(min(speeds), max(speeds), curve.axis)
    y = value_axis(0, max(speeds.values()) or 1, "GiB/s")
    return line_panel(title, [series], x, y, 110, shaded_x=[(r[0], r[-1]) for r in ranges])
