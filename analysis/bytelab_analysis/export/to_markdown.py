"""The text and tables of report.md."""

from typing import TextIO

from bytelab_analysis.document.to_markdown import markdown
from bytelab_analysis.report.outline import build_document
from bytelab_analysis.rundir import Run


def write(run: Run, out: TextIO) -> None:
    out.write(markdown(build_document([run])))
