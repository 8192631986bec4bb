"""Horizontal bars from zero, each with its interval and its raw points."""

from collections.abc import Sequence
from dataclasses import dataclass

from markupsafe import Markup

from bytelab_analysis.report.charts.svg import Panel, across, element, shortened, tooltip
from bytelab_analysis.stats import Estimate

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


def bar_swatch(kind: str) -> Markup:
    return Markup(element("rect", width=22, height=12, rx=2, kind=f"bar {kind}"))


def bar_panel(rows: Sequence[Row | str]) -> Panel:
    """A string is a heading for the rows after it."""
    bars = [bar for row in rows if isinstance(row, Row) for bar in row.bars]
    sure = max(bar.estimate.high or bar.estimate.median for bar in bars)
    top = min(max(value for bar in bars for value in bar.values), 1.5 * sure)
    # The share of the width that leaves room for the longest figure at a bar's end.
    reach = max(0.3, 1 - (2 + max(len(bar.text) for bar in bars)) / _PHONE_CHARACTERS)
    marks, y = [], 0
    for row in rows:
        if isinstance(row, str):
            y += 12 if y else 0
            marks.append(element("text", row, x=0, y=y + 12, kind="heading"))
            marks.append(element("line", x1=0, x2="100%", y1=y + 19, y2=y + 19, kind="grid"))
            y += 27
            continue
        label = element("text", shortened(row.label, 100), [tooltip(row.label)], x=0, y=12)
        marks.append(element("svg", inside=[label], y=y, width="100%", height=17))
        y += 18
        for bar in row.bars:
            marks.append(_bar(bar, y, top, reach))
            y += _THICK + 3
        y += 6
    return Panel("", y, marks)


def _bar(bar: Bar, y: int, top: float, reach: float) -> str:
    def at(value: float) -> str:
        return across(reach * min(value, top) / top)

    estimate, middle = bar.estimate, y + _THICK // 2
    parts = [
        tooltip(bar.hint),
        element(
            "rect", y=y, width=at(estimate.median), height=_THICK, rx=2, kind=f"bar {bar.kind}"
        ),
    ]
    for place, value in enumerate(bar.values[:_MAX_DOTS]):
        if value <= top:
            height = middle + (-4, 4, -2.5, 2.5)[place % 4]
            parts.append(element("circle", cx=at(value), cy=height, r=1.5, kind="dot"))
    if estimate.low is not None and estimate.high is not None:
        ends = {"x1": at(estimate.low), "x2": at(estimate.high)}
        parts.append(element("line", y1=middle, y2=middle, kind="interval", **ends))
    furthest = max(bar.values)
    text = f"» {bar.text}" if furthest > top else bar.text
    parts.append(element("text", text, x=at(furthest), dx=8, y=y + 11, kind="strong"))
    return element("g", inside=parts)
