"""A run in other tools' formats, one module each."""

import importlib
from typing import TYPE_CHECKING, TextIO

if TYPE_CHECKING:
    from bytelab_analysis.rundir import Run

FORMATS = ("csv", "json", "markdown", "benchstat", "bencher", "folded", "summary", "mail")


def export_run(run: "Run", format_name: str, out: TextIO) -> None:
    importlib.import_module(f"{__name__}.to_{format_name}").write(run, out)
