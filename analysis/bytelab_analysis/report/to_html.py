"""A document as one page that needs no network, and its charts as files."""

from collections.abc import Iterator
from functools import cache
from importlib.resources import files
from pathlib import Path

import jinja2
from markupsafe import Markup

from bytelab_analysis.report.charts.svg import legal, standalone
from bytelab_analysis.report.document import Document, Figure, walk


@cache
def _template(name: str) -> str:
    return files("bytelab_analysis.report").joinpath("templates", name).read_text(encoding="utf-8")


def html(document: Document) -> str:
    environment = jinja2.Environment(autoescape=True, trim_blocks=True, keep_trailing_newline=True)
    page = environment.from_string(_template("page.html"))
    style = Markup(_template("chart.css") + _template("page.css"))
    return legal(page.render(document=document, style=style))


def chart_files(document: Document) -> Iterator[tuple[Path, str]]:
    for block in walk(document.sections):
        if isinstance(block, Figure):
            yield block.file, standalone(block.chart, _template("chart.css"))
