"""Lines over a parameter, with intervals and raw points where there is room for them."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING

from bytelab_analysis.report.charts.axes import Axis, label_below, label_beside, room_beside
from bytelab_analysis.report.charts.model import Panel

if TYPE_CHECKING:
    from bytelab_analysis.report.charts.canvas import Canvas

_TOP, _BOTTOM = 24, 40  # pixels around the plotting area
_MAX_DETAILED = 160  # points in a panel; beyond it, intervals are a band and rounds are left out
_MAX_DOTS = 20
_ASIDE = 0.008  # of the width, between series, so that their intervals do not hide each other


@dataclass(frozen=True)
class Point:
    x: float
    y: float
    low: float | None = None
    high: float | None = None
    values: Sequence[float] = ()
    hint: str = ""


@dataclass(frozen=True)
class Series:
    kind: str  # its colour's class
    points: Sequence[Point]
    joined: bool = True
    marked: bool = True  # whether each point gets a mark of its own


def line_panel(
    title: str,
    series: Sequence[Series],
    x: Axis,
    y: Axis,
    height: int = 180,
    shaded_x: Sequence[tuple[float, float]] = (),
    shaded_y: Sequence[tuple[float, float]] = (),
) -> Panel:
    left, bottom = room_beside(y), _BOTTOM if x.title else 8
    roomy = sum(len(one.points) for one in series) <= _MAX_DETAILED

    def draw(canvas: "Canvas") -> None:
        canvas.scale(x, y, _TOP, bottom)
        cliffs = [(a, max(b, x.moved(a, 0.006)), y.start, y.end) for a, b in shaded_x]
        canvas.boxes(cliffs, "cliff")
        canvas.boxes([(x.start, x.end, low, high) for low, high in shaded_y], "margin")
        canvas.lines([[(x.start, value), (x.end, value)] for value, _ in y.ticks], "grid")
        label_beside(canvas, y, x, left)
        label_below(canvas, x, y, height)
        for number, one in enumerate(series):
            if one.joined and len(one.points) > 1 and not (roomy and one.marked):
                _draw_curve(canvas, one, y)
            else:
                _draw_points(canvas, one, x, y, _ASIDE * (number - (len(series) - 1) / 2))

    return Panel(title, _TOP + height + bottom, draw, left)


def _draw_curve(canvas: "Canvas", series: Series, y: Axis) -> None:
    edge = [(p.x, y.clamped(p.low)) for p in series.points if p.low]
    edge += [(p.x, y.clamped(p.high)) for p in reversed(series.points) if p.high]
    canvas.areas([edge] if edge else [], f"band {series.kind}")
    canvas.lines([[(p.x, y.clamped(p.y)) for p in series.points]], f"line thin {series.kind}")


def _draw_points(canvas: "Canvas", series: Series, x: Axis, y: Axis, aside: float) -> None:
    placed = [(x.moved(point.x, aside), point) for point in series.points]
    medians = [(at, y.clamped(p.y)) for at, p in placed]
    rounds = [(at, v) for at, p in placed for v in p.values[:_MAX_DOTS] if v == y.clamped(v)]
    whiskers = [
        [(at, y.clamped(p.low)), (at, y.clamped(p.high))] for at, p in placed if p.low and p.high
    ]
    if series.joined:
        canvas.lines([medians], f"line {series.kind}")
    canvas.dots(rounds, f"round {series.kind}")
    canvas.lines(whiskers, f"whisker {series.kind}")
    canvas.dots(medians, f"median {series.kind}", [point.hint for point in series.points])
