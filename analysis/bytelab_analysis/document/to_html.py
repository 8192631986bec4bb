"""A document as one page that needs no network, and its charts as files."""

import re
import textwrap
from collections.abc import Iterator
from pathlib import Path

import jinja2
from markupsafe import Markup, escape

from bytelab_analysis.document.blocks import Document, Figure, walk
from bytelab_analysis.document.charts.bars import draw_bars
from bytelab_analysis.document.charts.model import Bars, Panel, Picture
from bytelab_analysis.wording.words import legal

_PHONE, _DESKTOP = 360, 800  # pixels; several panels stand abreast, so they are always narrow
_FLAG = re.compile(r"(?<![\w-])--?[A-Za-z][\w-]{0,24}")


def _prose(text: str) -> Markup:
    """The text escaped, and marked so that no line breaks at the hyphens of a flag."""
    return Markup(_FLAG.sub(r'<span class="flag">\g<0></span>', str(escape(text))))


def _picture(panel: Panel, width: int, name: str) -> Picture:
    if isinstance(panel, Bars):
        return draw_bars(panel, width)
    from bytelab_analysis.document.charts.drawing import draw_with_axes  # slow to import

    return draw_with_axes(panel, width, name)


def html_files(document: Document) -> Iterator[tuple[Path, str]]:
    templates = jinja2.Environment(
        loader=jinja2.PackageLoader("bytelab_analysis.document"),
        autoescape=True,
        trim_blocks=True,
        keep_trailing_newline=True,
    )
    templates.filters["prose"] = _prose
    pictures = {}
    for block in walk(document.sections):
        if isinstance(block, Figure):
            panels = block.chart.panels
            widths = [_PHONE] if len(panels) > 1 else [_DESKTOP, _PHONE]
            pictures[block.name] = drawn = [
                (panel.title, [_picture(panel, width, f"{block.name} {place}") for width in widths])
                for place, panel in enumerate(panels)
            ]
            sheet = templates.get_template("sheet.svg")
            yield (
                block.file,
                legal(sheet.render(chart=block.chart, panels=drawn, wrap=textwrap.wrap)),
            )
    page = templates.get_template("page.html")
    yield Path("index.html"), legal(page.render(document=document, pictures=pictures))
