"""One row a sample. Nothing is left out: its columns tell controls and screening apart."""

import csv
from typing import TextIO

from bytelab_analysis.model import Value, spell
from bytelab_analysis.results.metrics import METRICS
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
    further = [metric for metric in METRICS.values() if not metric.is_speed]
    metrics = [m for m in further if any(m.read(sample) is not None for sample in run.samples)]
    rows = csv.writer(out)
    headers = [*_COLUMNS, *(f"param.{k}" for k in params), *(f"fact.{k}" for k in facts)]
    rows.writerow([*headers, *(f"metric.{metric.name}" for metric in metrics)])
    for sample in run.samples:
        values = [getattr(sample, column) for column in _COLUMNS]
        values += [sample.params.get(key, "") for key in params]
        values += [sample.facts.get(key, "") for key in facts]
        values += ["" if (value := m.read(sample)) is None else value for m in metrics]
        rows.writerow(map(_field, values))
