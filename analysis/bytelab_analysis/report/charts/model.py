"""What a chart is made of, before anything is drawn."""

import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from bytelab_analysis.report.charts.canvas import Canvas

Legend = Sequence[tuple[str, str]]  # a swatch's classes, and its meaning
COLOURS = 7  # the classes s0 to s6 of chart.css
CHARACTER = 7  # pixels, about
_NOT_XML = re.compile("[\x00-\x08\x0b-\x1f\x7f-\x9f\ud800-\udfff\ufffe\uffff]")


@dataclass(frozen=True)
class Panel:
    title: str
    height: int
    draw: Callable[["Canvas"], None]
    left: int = 0  # pixels for the labels of the vertical axis

    @cached_property
    def body(self) -> str:
        """SVG elements that fill the width of whatever holds them."""
        from bytelab_analysis.report.charts.canvas import drawn

        return drawn(self.draw, self.height)


@dataclass(frozen=True)
class Chart:
    title: str
    caption: str  # how to read it
    panels: Sequence[Panel]
    legend: Legend = ()


def legal(text: str) -> str:
    """Without the characters that XML forbids even when escaped."""
    return _NOT_XML.sub("\ufffd", text)


def colour(index: int) -> str:
    return f"s{index % COLOURS}"


def shortened(text: str, most: int) -> str:
    return text if len(text) <= most else f"{text[: most // 2]}…{text[1 - most // 2 :]}"
