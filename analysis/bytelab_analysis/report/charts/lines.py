"""Lines over a parameter, with intervals and raw points where there is room for them."""

from collections.abc import Sequence
from dataclasses import dataclass

from markupsafe import Markup

from bytelab_analysis.report.charts.axes import Axis, horizontal_labels
from bytelab_analysis.report.charts.svg import Panel, across, element, tooltip

_TOP, _BOTTOM = 24, 40  # pixels around the plotting area
_MAX_DETAILED = 160  # points in a panel; beyond it, intervals are a band and rounds are left out
_MAX_DOTS = 20
_ASIDE = 4  # pixels between series, so that their intervals do not hide each other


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


def line_swatch(kind: str) -> Markup:
    return Markup(element("line", x1=0, x2=22, y1=6, y2=6, kind=f"line {kind}"))


def line_panel(
    title: str,
    series: Sequence[Series],
    x: Axis,
    y: Axis,
    height: int = 180,
    shaded_x: Sequence[tuple[float, float]] = (),
    shaded_y: Sequence[tuple[float, float]] = (),
) -> Panel:
    def down(value: float) -> float:
        return round(_TOP + height * (1 - min(1, y.place(value))), 1)

    def shape(name: str, corners: Sequence[tuple[float, float]], kind: str, aside: float) -> str:
        """Points cannot be given in per cent, so they are drawn in a frame that stretches."""
        points = " ".join(f"{1000 * x.place(a):.1f},{down(b)}" for a, b in corners)
        frame = {"height": _TOP + height, "viewBox": f"0 0 1000 {_TOP + height}"}
        inside = [element(name, points=points, kind=kind)]
        return element("svg", "", inside, x=aside, preserveAspectRatio="none", kind="plot", **frame)

    left = 12 + 7 * max(3, *(len(label) for _, label in y.ticks))
    marks = [element("text", y.title, x=-left, y=10, kind="quiet")]
    for first, last in shaded_x:
        width = across(max(0.006, x.place(last) - x.place(first)))
        start = across(x.place(first))
        marks.append(element("rect", x=start, y=_TOP, width=width, height=height, kind="cliff"))
    for low, high in shaded_y:
        tall = round(down(low) - down(high), 1)
        marks.append(element("rect", y=down(high), width="100%", height=tall, kind="margin"))
    for value, label in y.ticks:
        marks.append(element("line", x1=0, x2="100%", y1=down(value), y2=down(value), kind="grid"))
        marks.append(element("text", label, x=-8, y=down(value) + 4, kind="quiet end"))
    marks += horizontal_labels(x, _TOP + height)

    roomy = sum(len(one.points) for one in series) <= _MAX_DETAILED
    for number, one in enumerate(series):
        detailed = roomy and one.marked
        aside = _ASIDE * (number - (len(series) - 1) / 2) if detailed else 0
        if one.joined:
            kind = f"line {one.kind}" if detailed else f"line thin {one.kind}"
            marks.append(shape("polyline", [(p.x, p.y) for p in one.points], kind, aside))
        if one.joined and not detailed and len(one.points) > 1:
            edge = [(p.x, p.low) for p in one.points if p.low]
            edge += [(p.x, p.high) for p in reversed(one.points) if p.high]
            marks += [shape("polygon", edge, f"band {one.kind}", 0)] if edge else []
            continue
        for point in one.points:
            at = across(x.place(point.x))
            parts = [tooltip(point.hint)] if point.hint else []
            for value in point.values[:_MAX_DOTS]:
                if y.place(value) <= 1:
                    parts.append(element("circle", cx=at, cy=down(value), r=2, kind="round"))
            if point.low and point.high:
                ends = {"y1": down(point.low), "y2": down(point.high)}
                parts.append(element("line", "", (), x1=at, x2=at, kind="whisker", **ends))
            parts.append(element("circle", cx=at, cy=down(point.y), r=3.5, kind="median"))
            marks.append(element("g", inside=parts, kind=one.kind, transform=f"translate({aside})"))
    return Panel(title, _TOP + height + (_BOTTOM if x.title else 8), marks, left)
