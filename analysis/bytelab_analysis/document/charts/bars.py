"""Draws bars as plain SVG; sizes here are in pixels.

They have no axis to lay out, and are the only chart of most short runs. Loading matplotlib for
them would take longer than the trials of such a run.
"""

import textwrap
from collections.abc import Iterator
from html import escape

from bytelab_analysis.document.charts.model import CHARACTER, MAX_DOTS, Bar, Bars, Picture
from bytelab_analysis.wording.words import legal

_LEFT, _TOP = 1, 8
_LINE, _PITCH, _HALF_BAR = 15, 17, 7
_LABEL = "font-size: 12px; fill: var(--ink)"
_HEADING = "font-size: 12px; font-style: italic; fill: var(--quiet)"
_FIGURE = "font-size: 11px; font-weight: 700; fill: var(--ink)"
_INTERVAL = "fill: none; stroke: var(--ink); stroke-width: 1.5"
_DOTS = (
    "fill: none; stroke: var(--ink); stroke-opacity: 0.4; stroke-width: 3; stroke-linecap: round"
)


def draw_bars(panel: Bars, width: int) -> Picture:
    """Each label stands over its bars, where a phone has room for it."""
    every = [bar for _, bars in panel.rows for bar in bars]
    room = min(24 + CHARACTER * max(len(bar.text) for bar in every), width // 2)
    sure = max(bar.estimate.high or bar.estimate.median for bar in every)
    top = min(max(value for bar in every for value in bar.rounds), 1.5 * sure) or 1
    elements: list[str] = []
    y = _TOP
    for label, bars in panel.rows:
        if elements and not bars:
            y += 8
        for line in textwrap.wrap(legal(label), int(width / CHARACTER), max_lines=3):
            y += _LINE
            elements.append(_text(_LEFT, y, line, _LABEL if bars else _HEADING))
        for place, bar in enumerate(bars):
            elements += _bar(bar, y + 12 + _PITCH * place, top, width - _LEFT - room)
        y += _PITCH * len(bars) + 6
    return Picture("".join(elements), width, y)


def _bar(bar: Bar, y: int, top: float, length: int) -> Iterator[str]:
    """`top` is the value at `length`. Rounds beyond it are left out, and the text marks that."""

    def x(value: float) -> float:
        return round(_LEFT + min(value, top) / top * length, 2)

    median, upper, lower = bar.estimate.median, y - _HALF_BAR, y + _HALF_BAR
    outline = f"M {_LEFT} {upper} L {x(median)} {upper} L {x(median)} {lower} L {_LEFT} {lower} z "
    yield _path(outline, f"fill: var(--{bar.colour}); opacity: 0.75")
    low, high = bar.estimate.low or median, bar.estimate.high or median
    yield _path(f"M {x(low)} {y} L {x(high)} {y}", _INTERVAL)
    rounds = enumerate(bar.rounds[:MAX_DOTS])
    dots = (f"M {x(value)} {y + (-4, 4)[n % 2]} h 0" for n, value in rounds if value <= top)
    yield _path(" ".join(dots), _DOTS)
    text = f"» {bar.text}" if max(bar.rounds) > top else bar.text
    yield _text(round(x(max(bar.rounds)) + 8, 2), y + 4, legal(text), _FIGURE)


def _path(steps: str, style: str) -> str:
    return f'<path d="{steps}" style="{style}"/>'


def _text(x: float, y: int, text: str, style: str) -> str:
    return f'<text x="{x}" y="{y}" style="{style}">{escape(text, quote=False)}</text>'
