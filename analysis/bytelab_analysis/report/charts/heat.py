"""A grid whose shade says how much slower each cell is than the fastest of its row."""

import bisect
from collections import defaultdict
from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING

from bytelab_analysis.report.charts.axes import (
    Axis,
    label_below,
    label_beside,
    ordinal_axis,
    room_beside,
)
from bytelab_analysis.report.charts.model import Legend, Panel, shortened

if TYPE_CHECKING:
    from bytelab_analysis.report.charts.canvas import Canvas

_STEPS = (1.25, 1.5, 2, 4, 8)  # where each of the shades h1 to h5 begins
_ROW, _TOP, _BOTTOM = 20, 22, 40


def heat_legend() -> Legend:
    meanings = [f"under {_STEPS[0]}x slower", *(f"from {step}x" for step in _STEPS)]
    return [(f"h{shade}", meaning) for shade, meaning in enumerate(meanings)]


def heat_panel(
    title: str,
    rows: tuple[str, Sequence[str]],
    columns: tuple[str, Sequence[str]],
    cells: Mapping[tuple[int, int], tuple[float, str]],
) -> Panel:
    """Each axis is its title and labels. `cells` has a speed and a tooltip, by row and column."""
    ticks = [(row, shortened(label, 12)) for row, label in enumerate(rows[1])]
    x, y = ordinal_axis(columns[1], columns[0]), Axis(len(ticks) - 0.5, -0.5, ticks, rows[0])
    left, height = room_beside(y), len(ticks) * _ROW
    fastest: dict[int, float] = {}
    for (row, _), (speed, _) in cells.items():
        fastest[row] = max(speed, fastest.get(row, 0))

    def draw(canvas: "Canvas") -> None:
        canvas.scale(x, y, _TOP, _BOTTOM)
        label_beside(canvas, y, x, left)
        label_below(canvas, x, y, height)
        boxes, hints = defaultdict(list), defaultdict(list)
        for (row, column), (speed, hint) in cells.items():
            slowdown = fastest[row] / speed
            shade = f"h{bisect.bisect(_STEPS, slowdown)}"
            boxes[shade].append((column - 0.5, column + 0.5, row - 0.5, row + 0.5 - 1 / _ROW))
            hints[shade].append(f"{hint}, {slowdown:.2f}x slower than the row's fastest")
        for shade in boxes:
            canvas.boxes(boxes[shade], shade, hints[shade])

    return Panel(title, _TOP + height + _BOTTOM, draw, left)
