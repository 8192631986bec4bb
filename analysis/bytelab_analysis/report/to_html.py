"""A document as one page that needs no network, and its charts as files."""

from collections.abc import Iterator
from functools import cache
from importlib.resources import files
from pathlib import Path

import jinja2
from markupsafe import Markup

from bytelab_analysis.report.charts.model import legal
from bytelab_analysis.report.document import Document, Figure, walk


@cache
def _template(name: str) -> str:
    return files("bytelab_analysis.report").joinpath("templates", name).read_text(encoding="utf-8")


@cache
def _compiled(name: str) -> jinja2.Template:
    environment = jinja2.Environment(autoescape=True, trim_blocks=True, keep_trailing_newline=True)
    return environment.from_string(_template(name))


def html(document: Document) -> str:
    style = Markup(_template("chart.css") + _template("page.css"))
    return legal(_compiled("page.html").render(document=document, style=style))


def chart_files(document: Document) -> Iterator[tuple[Path, str]]:
    for block in walk(document.sections):
        if isinstance(block, Figure):
            from bytelab_analysis.report.charts.sheet import standalone

            style = _template("chart.css")
            yield block.file, standalone(block.chart, _compiled("sheet.svg"), style)
