"""A grid whose shade says how much slower each cell is than the fastest of its row."""

import bisect
from collections.abc import Mapping, Sequence

from markupsafe import Markup

from bytelab_analysis.report.charts.axes import horizontal_labels, ordinal_axis
from bytelab_analysis.report.charts.svg import Panel, across, element, shortened, tooltip

_STEPS = (1.25, 1.5, 2, 4, 8)  # where each of the shades h1 to h5 begins
_ROW, _TOP = 20, 18


def heat_legend() -> list[tuple[Markup, str]]:
    meanings = [f"under {_STEPS[0]}x slower", *(f"from {step}x" for step in _STEPS)]
    return [
        (Markup(element("rect", width=22, height=12, rx=2, kind=f"h{shade}")), meaning)
        for shade, meaning in enumerate(meanings)
    ]


def heat_panel(
    title: str,
    rows: tuple[str, Sequence[str]],
    columns: tuple[str, Sequence[str]],
    cells: Mapping[tuple[int, int], tuple[float, str]],
) -> Panel:
    """Each axis is its title and labels. `cells` has a speed and a tooltip, by row and column."""
    labels = [shortened(label, 12) for label in rows[1]]
    left = 12 + 7 * max(map(len, labels))
    fastest: dict[int, float] = {}
    for (row, _), (speed, _) in cells.items():
        fastest[row] = max(speed, fastest.get(row, 0))

    marks = [element("text", rows[0], x=-left, y=10, kind="quiet")]
    for row, label in enumerate(labels):
        marks.append(element("text", label, x=-8, y=_TOP + row * _ROW + 14, kind="quiet end"))
    count = len(columns[1])
    for (row, column), (speed, hint) in cells.items():
        slowdown = fastest[row] / speed
        box = {"x": across(column / count), "width": across(1 / count), "height": _ROW - 1}
        inside = [tooltip(f"{hint}, {slowdown:.2f}x slower than the row's fastest")]
        shade = f"h{bisect.bisect(_STEPS, slowdown)}"
        marks.append(element("rect", "", inside, y=_TOP + row * _ROW, kind=shade, **box))
    bottom = _TOP + len(labels) * _ROW
    marks += horizontal_labels(ordinal_axis(columns[1], columns[0]), bottom)
    return Panel(title, bottom + 40, marks, left)
