"""One row a sample. Nothing is left out: the last columns tell controls and screening apart."""

import csv
from typing import TextIO

from bytelab_analysis.model import Value, spell
from bytelab_analysis.rundir import Run

_COLUMNS = (
    *("experiment", "cell", "round", "status", "bytes", "ns", "ops"),
    *("target", "accel", "control", "screen", "reason", "trial"),
)
_FORMULA_STARTS = ("=", "+", "-", "@")


def _field(value: Value) -> str:
    """A spreadsheet would run text that starts like a formula, unless an apostrophe leads."""
    if isinstance(value, str) and value.lstrip().startswith(_FORMULA_STARTS):
        return f"'{value}"
    return spell(value)


def write(run: Run, out: TextIO) -> None:
    params = sorted({key for sample in run.samples for key in sample.params})
    facts = sorted({key for sample in run.samples for key in sample.facts})
    rows = csv.writer(out)
    rows.writerow([*_COLUMNS, *(f"param.{k}" for k in params), *(f"fact.{k}" for k in facts)])
    for sample in run.samples:
        values = [getattr(sample, column) for column in _COLUMNS]
        values += [sample.params.get(key, "") for key in params]
        values += [sample.facts.get(key, "") for key in facts]
        rows.writerow(map(_field, values))
