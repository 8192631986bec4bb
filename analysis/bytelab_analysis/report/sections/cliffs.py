"""The cliffs that were confirmed, and the screening curves in which they were found."""

from collections.abc import Iterator, Sequence

from bytelab_analysis.cliffs.model import PAGE, Cliff, CliffMap, Curve
from bytelab_analysis.figures import format_interval
from bytelab_analysis.report.charts.axes import number_axis, value_axis
from bytelab_analysis.report.charts.lines import Point, Series, line_panel
from bytelab_analysis.report.charts.svg import Chart, Panel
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
from bytelab_analysis.units import format_number, format_size, format_time, time_unit

_CLOSE_UP = 96  # distances to each side of where a cliff begins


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
        headers = ["operation", "slow at", "slowdown", "what helps"]
        yield without_empty_columns(Table(headers, [*map(_row, found.cliffs)], prose=True))
    struck = {cliff.operation for cliff in found.cliffs}
    if clear := [operation for operation in found.screened if operation not in struck]:
        yield Text(f"No cliff was confirmed in {listed(clear, most=9)}.")
    for skip in found.skipped:
        what = "The probe failed for" if skip.failed else "Not screened:"
        yield Text(f"{what} {skip.operation}: {skip.reason}", "warning" if skip.failed else "note")

    caption = "Lower is faster. These are screening figures; only the shaded ranges are confirmed."
    marked: list[Panel] = []
    plain: list[Panel] = []
    for curve in (curve for curve in found.curves if curve.ns):
        own = [c for c in found.cliffs if (c.operation, c.axis) == (curve.operation, curve.axis)]
        own = [c for c in own if curve.axis != "size" or c.distance == curve.distance]
        (marked if own else plain).extend(_panels(curve, own))
    if marked:
        yield Figure(f"cliffs--found{suffix}", Chart("The time of one call", caption, marked))
    if plain:
        figure = Figure(f"cliffs--clear{suffix}", Chart("The time of one call", caption, plain))
        yield Fold(f"{counted(len(plain), 'sweep')} with no confirmed cliff", [figure])


def _times(median: float, low: float, high: float) -> str:
    return f"{format_number(median)}x ({format_interval(Estimate(median, low, high, 0))})"


def _row(cliff: Cliff) -> list[Entry]:
    calls = f"{format_time(cliff.slow_ns)} against {format_time(cliff.fast_ns)}"
    calls += f" for {format_size(cliff.size)}" if cliff.size else ""
    helps = Entry("nothing that was tried")
    if fix := cliff.workaround:
        helps = Entry(fix.action, f"{_times(fix.speedup, fix.low, fix.high)} as fast")
    return [
        Entry(cliff.operation, cliff.sufferers),
        Entry(cliff.where),
        Entry(_times(cliff.slowdown, cliff.low, cliff.high), calls if cliff.slow_ns else ""),
        helps,
    ]


def _panels(curve: Curve, cliffs: Sequence[Cliff]) -> Iterator[Panel]:
    times = dict(zip(curve.x, curve.ns, strict=False))
    if curve.axis == "size":
        yield _panel(f"{curve.operation} at distance {curve.distance:,}", "size", times, cliffs)
        return
    title = f"{curve.operation} of {format_size(curve.size)}"
    yield _panel(title, "distance", times, cliffs)
    if cliffs:
        near = range(cliffs[0].first - _CLOSE_UP, cliffs[0].first + _CLOSE_UP)
        close = {distance: times[distance % PAGE] for distance in near if distance % PAGE in times}
        if close:
            yield _panel(f"{title}, close up", "distance", close, cliffs)


def _panel(title: str, axis: str, times: dict[int, float], cliffs: Sequence[Cliff]) -> Panel:
    slow: list[tuple[float, float]] = []
    before = None
    for value in times:
        if any(cliff.contains(value) for cliff in cliffs):
            start = slow.pop()[0] if slow and slow[-1][1] == before else value
            slow.append((start, value))
        before = value
    ordered = sorted(times.values())
    top = ordered[-1 - len(ordered) // 400]  # one interrupted call must not set the scale
    unit, scale = time_unit(top)
    points = [Point(value, ns / scale) for value, ns in times.items()]
    x = number_axis(min(times), max(times), axis)
    y = value_axis(ordered[0] / scale if axis == "size" else 0, top / scale, unit)
    return line_panel(title, [Series("s0", points, marked=False)], x, y, 130, shaded_x=slow)
