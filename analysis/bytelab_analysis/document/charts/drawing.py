"""Draws a panel that has axes. Matplotlib lays out its ticks and labels; sizes are in pixels."""

import math
from functools import partial
from typing import Any

from bytelab_analysis.document.charts.model import (
    CHARACTER,
    MAX_DOTS,
    SHADES,
    Heat,
    Lines,
    Picture,
    Series,
)
from bytelab_analysis.document.charts.svg import PAINT, to_svg
from bytelab_analysis.units import format_size, size_or_none
from bytelab_analysis.wording.words import legal

_LOG_BEYOND = 100  # the ratio of the ends beyond which a linear axis hides the small values
_MAX_MARKED = 160  # points in a panel; beyond it, intervals are a band and rounds are left out
_DASHES = {"s2": (4, 2), "s3": (1, 2), "s4": (5, 2, 1, 2), "s5": (4, 2), "s6": (1, 2)}


def draw_with_axes(panel: Lines | Heat, width: int, name: str) -> Picture:
    draw: Any = {Lines: _lines, Heat: _heat}[type(panel)]
    return to_svg(partial(draw, panel), width, f"{name} {width}")


def _axes(figure: Any, height: float, left: int, bottom: int) -> Any:
    width, whole = figure.bbox.width, height + bottom + 8
    figure.set_figheight(whole / figure.dpi)
    return figure.add_axes((left / width, bottom / whole, 1 - (left + 14) / width, height / whole))


def _number(value: float, _place: object = None) -> str:
    return f"{value:,.0f}" if 1e3 <= abs(value) < 1e5 else f"{value:.3g}"


def _short(label: str) -> str:
    """16384 as 16K, and the start of a long word."""
    if (size := size_or_none(label) or 0) >= 8192 and size % 1024 == 0:
        return format_size(size).replace(" ", "").removesuffix("iB")
    return legal(label if len(label) <= 9 else f"{label[:8]}…")


def _name_places(axes: Any, names: list[str], title: str) -> None:
    """As many as fit."""
    needed = len(names) * CHARACTER * (1 + max(map(len, names)))
    stride = math.ceil(needed / axes.bbox.width)
    axes.set_xticks(range(0, len(names), stride), names[::stride])
    axes.set(xlim=(-0.5, len(names) - 0.5), xlabel=legal(title))


def _lines(panel: Lines, figure: Any) -> None:
    axes = _axes(figure, 110 + figure.bbox.width // 9, 64, 40 if panel.x else 8)
    marked = sum(len(series.points) for series in panel.series) <= _MAX_MARKED
    for series in panel.series:
        _series(axes, series, marked)
    for span in panel.shaded:
        axes.axvspan(*span, color=PAINT["s1"], alpha=0.3, linewidth=2)
    low, high = panel.reach
    if panel.margin:
        axes.axhspan(*panel.margin, color=PAINT["grey"], alpha=0.25, linewidth=0)
        axes.set(ylim=panel.reach, ylabel=panel.y, xticks=[])
    elif high > _LOG_BEYOND * low > 0:
        axes.set(yscale="log", ylim=(low / 2, high * 2), ylabel=f"{panel.y}, log scale")
    else:
        axes.set(ylim=(0, 1.08 * high or 1), ylabel=panel.y)
        axes.locator_params("y", nbins=5)
    axes.yaxis.set_major_formatter(_number)
    axes.grid(axis="y")
    first, last = axes.dataLim.intervalx
    if panel.names:
        _name_places(axes, [*map(_short, panel.names)], panel.x)
    elif first > 1 and last > _LOG_BEYOND * first:
        axes.set_xscale("log", base=2)
        axes.xaxis.get_major_locator().set_params(numticks=6)
        axes.xaxis.set_major_formatter(lambda value, _: _short(f"{value:.0f}"))
        axes.set_xlabel(legal(f"{panel.x}, log scale"))
    elif panel.x:
        axes.locator_params("x", nbins=5)
        axes.set_xlabel(legal(panel.x))
    axes.minorticks_off()


def _series(axes: Any, series: Series, marked: bool) -> None:
    paint, x = PAINT[series.colour], [point.x for point in series.points]
    estimates = [point.estimate for point in series.points]
    low, high = [e.low or e.median for e in estimates], [e.high or e.median for e in estimates]
    line: dict[str, Any] = {"linestyle": "none"}
    if series.joined:
        line = {"dashes": _DASHES.get(series.colour, ())}
    if marked or not series.joined:
        dots = [(point.x, value) for point in series.points for value in point.rounds[:MAX_DOTS]]
        _dots(axes, dots, paint)
        axes.vlines(x, low, high, paint, linewidth=1.2)
        line |= {"marker": "o", "markersize": 5}
    elif low != high:
        axes.fill_between(x, low, high, color=paint, alpha=0.18, linewidth=0)
    axes.plot(x, [estimate.median for estimate in estimates], color=paint, **line)


def _dots(axes: Any, dots: list[tuple[float, float]], paint: str) -> None:
    """One path of round-ended strokes, a tenth of the bytes of a marker for each."""
    strokes = [xy for dot in dots for xy in (dot, dot, (math.nan, math.nan))]
    style = {"linewidth": 3, "alpha": 0.4, "solid_capstyle": "round", "snap": False}
    for line in axes.plot(*zip(*strokes, strict=True), color=paint, **style):
        line.get_path().should_simplify = False


def _heat(panel: Heat, figure: Any) -> None:
    axes = _axes(figure, 18 * len(panel.sizes) + 20, 64, 40)
    for row in range(len(panel.sizes)):
        cells = {column: slow for (at, column), slow in panel.slowdowns.items() if at == row}
        paints = [PAINT[f"h{sum(slow >= step for step in SHADES)}"] for slow in cells.values()]
        boxes = [(column - 0.5, 1) for column in cells]
        axes.broken_barh(boxes, (row - 0.47, 0.94), facecolors=paints, linewidth=0)
    axes.set_yticks(range(len(panel.sizes)), map(_short, panel.sizes))
    axes.set(ylim=(len(panel.sizes) - 0.5, -0.5), ylabel="size")
    _name_places(axes, [*map(_short, panel.distances)], "distance")
