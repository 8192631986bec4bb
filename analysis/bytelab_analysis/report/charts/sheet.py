"""A chart as a file that stands alone: its panels under its title, caption and legend."""

from textwrap import wrap

import jinja2

from bytelab_analysis.report.charts.axes import Axis
from bytelab_analysis.report.charts.canvas import XY, Canvas, drawn
from bytelab_analysis.report.charts.model import CHARACTER, Chart, legal, shortened

_WIDTH, _PAD, _LINE = 760, 20, 20


def standalone(chart: Chart, template: jinja2.Template, style: str) -> str:
    y = _PAD - 6
    texts: list[tuple[XY, str, str]] = []
    for kind, text, width in (("title", chart.title, 76), ("quiet", chart.caption, 108)):
        for line in wrap(text, width):
            y += _LINE
            texts.append(((_PAD, y), line, kind))
    x, swatches = _WIDTH, []
    for kind, meaning in chart.legend:
        label = shortened(meaning, 90)
        if x + (width := 44 + CHARACTER * len(label)) > _WIDTH:
            x, y = _PAD, y + _LINE + 2
        swatches.append((x, y - 4, kind))
        texts.append(((x + 28, y), label, ""))
        x += width

    abreast = min(2, len(chart.panels))
    room, frames = (_WIDTH - _PAD) // abreast, []
    for start in range(0, len(chart.panels), abreast):
        row = chart.panels[start : start + abreast]
        y += _LINE * (2 if any(panel.title for panel in row) else 1)
        for place, panel in enumerate(row):
            x = _PAD + place * room
            texts.append(((x, y - 8), shortened(panel.title, room // CHARACTER - 4), "strong"))
            frames.append((panel, x + panel.left, y, room - _PAD - panel.left - 8))
        y += max(panel.height for panel in row)
    height = y + _PAD

    def draw(canvas: Canvas) -> None:
        canvas.scale(Axis(0, _WIDTH), Axis(height, 0))
        canvas.boxes([(0, _WIDTH, 0, height)], "paper")
        for text in texts:
            canvas.text(*text)
        for left, middle, kind in swatches:
            if kind.startswith("line"):
                canvas.lines([[(left, middle), (left + 22, middle)]], kind)
            else:
                canvas.boxes([(left, left + 22, middle - 6, middle + 6)], kind)

    parts = {"heading": drawn(draw, height), "frames": frames, "style": style}
    return legal(template.render(chart=chart, width=_WIDTH, height=height, **parts))
