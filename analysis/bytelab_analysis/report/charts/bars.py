"""Horizontal bars from zero, each with its interval and its raw points."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING

from bytelab_analysis.report.charts.axes import Axis
from bytelab_analysis.report.charts.model import Panel, shortened
from bytelab_analysis.stats import Estimate

if TYPE_CHECKING:
    from bytelab_analysis.report.charts.canvas import Canvas

_PHONE_CHARACTERS = 44  # how many fit across the narrowest screen
_THICK = 14
_MAX_DOTS = 40


@dataclass(frozen=True)
class Bar:
    kind: str  # its colour's class
    text: str  # the median in words
    estimate: Estimate
    values: Sequence[float]
    hint: str


@dataclass(frozen=True)
class Row:
    label: str
    bars: Sequence[Bar]


def bar_panel(rows: Sequence[Row | str]) -> Panel:
    """A string is a heading for the rows after it."""
    bars = [bar for row in rows if isinstance(row, Row) for bar in row.bars]
    sure = max(bar.estimate.high or bar.estimate.median for bar in bars)
    top = min(max(value for bar in bars for value in bar.values), 1.5 * sure)
    # The share of the width that leaves room for the longest figure at a bar's end.
    reach = max(0.3, 1 - (2 + max(len(bar.text) for bar in bars)) / _PHONE_CHARACTERS)
    headings: list[tuple[int, str]] = []
    labels: list[tuple[int, str]] = []
    placed: list[tuple[float, Bar]] = []
    height = 0
    for row in rows:
        if isinstance(row, str):
            height += 12 if height else 0
            headings.append((height + 12, row))
            height += 27
            continue
        labels.append((height + 12, row.label))
        height += 18
        for bar in row.bars:
            placed.append((height + _THICK / 2, bar))
            height += _THICK + 3
        height += 6

    def draw(canvas: "Canvas") -> None:
        canvas.scale(Axis(0, top / reach), Axis(height, 0))
        canvas.lines([[(0, y + 7), (top / reach, y + 7)] for y, _ in headings], "grid")
        for y, heading in headings:
            canvas.text((0, y), heading, "heading")
        for y, label in labels:
            canvas.text((0, y), shortened(label, 100), hint=label)
        _draw_bars(canvas, placed, top)

    return Panel("", height, draw)


def _draw_bars(canvas: "Canvas", placed: Sequence[tuple[float, Bar]], top: float) -> None:
    by_kind = defaultdict(list)
    dots, intervals = [], []
    for y, bar in placed:
        estimate, furthest = bar.estimate, max(bar.values)
        box = (0, estimate.median, y - _THICK / 2, y + _THICK / 2)
        by_kind[bar.kind].append((box, bar.hint))
        for place, value in enumerate(bar.values[:_MAX_DOTS]):
            if value <= top:
                dots.append((value, y + (-4, 4, -2.5, 2.5)[place % 4]))
        if estimate.low is not None and estimate.high is not None:
            intervals.append([(estimate.low, y), (estimate.high, y)])
        text = f"» {bar.text}" if furthest > top else bar.text
        canvas.text((min(furthest, top), y), text, "strong", (8, 4))
    for kind, bars in by_kind.items():
        canvas.boxes([box for box, _ in bars], f"bar {kind}", [hint for _, hint in bars])
    canvas.dots(dots, "dot")
    canvas.lines(intervals, "interval")
