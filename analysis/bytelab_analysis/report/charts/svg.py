"""SVG elements with their text escaped, and a chart as a file that stands alone."""

import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from html import escape
from textwrap import wrap

from markupsafe import Markup

Legend = Sequence[tuple[Markup, str]]  # a swatch of 22 by 12 pixels, and its meaning
COLOURS = 7  # the classes s0 to s6 of chart.css
_NOT_XML = re.compile("[\x00-\x08\x0b-\x1f\x7f-\x9f\ud800-\udfff\ufffe\uffff]")
_WIDTH, _PAD, _LINE, _CHARACTER = 760, 20, 20, 7


@dataclass(frozen=True)
class Panel:
    title: str
    height: int
    marks: Sequence[str]  # SVG elements
    left: int = 0  # pixels for the labels of the vertical axis

    @property
    def body(self) -> Markup:
        return Markup("".join(self.marks))


@dataclass(frozen=True)
class Chart:
    title: str
    caption: str  # how to read it
    panels: Sequence[Panel]
    legend: Legend = ()


def legal(text: str) -> str:
    """Without the characters that XML forbids even when escaped."""
    return _NOT_XML.sub("\ufffd", text)


def element(name: str, text: str = "", inside: Iterable[str] = (), **attributes: object) -> str:
    """`text` is escaped, `inside` holds elements, and the attribute `kind` is the class."""
    pairs = "".join(
        f' {"class" if key == "kind" else key.replace("_", "-")}="{escape(legal(str(value)))}"'
        for key, value in attributes.items()
    )
    return f"<{name}{pairs}>{escape(legal(text))}{''.join(inside)}</{name}>"


def tooltip(text: str) -> str:
    return element("title", text)


def across(fraction: float) -> str:
    return f"{100 * fraction:.2f}%"


def colour(index: int) -> str:
    return f"s{index % COLOURS}"


def shortened(text: str, most: int) -> str:
    return text if len(text) <= most else f"{text[: most // 2]}…{text[1 - most // 2 :]}"


def standalone(chart: Chart, style: str) -> str:
    """With its title and a background of its own, so that it reads on any page."""
    y, parts = _PAD - 6, []
    for kind, text, width in (("title", chart.title, 76), ("quiet", chart.caption, 108)):
        for line in wrap(text, width):
            y += _LINE
            parts.append(element("text", line, x=_PAD, y=y, kind=kind))
    x = _WIDTH
    for swatch, meaning in chart.legend:
        label = shortened(meaning, 90)
        if x + (width := 44 + _CHARACTER * len(label)) > _WIDTH:
            x, y = _PAD, y + _LINE + 2
        parts.append(element("svg", inside=[swatch], x=x, y=y - 10, width=22, height=12))
        parts.append(element("text", label, x=x + 28, y=y))
        x += width

    abreast = min(2, len(chart.panels))
    room = (_WIDTH - _PAD) // abreast
    for start in range(0, len(chart.panels), abreast):
        row = chart.panels[start : start + abreast]
        y += _LINE * (2 if any(panel.title for panel in row) else 1)
        for place, panel in enumerate(row):
            x = _PAD + place * room
            title = shortened(panel.title, room // _CHARACTER - 4)
            parts.append(element("text", title, x=x, y=y - 8, kind="strong"))
            frame = {"width": room - _PAD - panel.left - 8, "height": panel.height}
            parts.append(
                element("svg", "", panel.marks, x=x + panel.left, y=y, kind="plot", **frame)
            )
        y += max(panel.height for panel in row)

    size = {"width": _WIDTH, "height": y + _PAD}
    head = [
        tooltip(chart.title),
        element("style", style),
        element("rect", "", (), rx=8, kind="paper", **size),
    ]
    view = f"0 0 {_WIDTH} {y + _PAD}"
    kind = "chart" if abreast == 1 else "chart narrow"
    xmlns = "http://www.w3.org/2000/svg"
    return element("svg", "", head + parts, xmlns=xmlns, viewBox=view, kind=kind, **size) + "\n"
