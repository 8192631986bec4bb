"""One row a sample. Nothing is left out: its columns tell controls and screening apart."""

import csv
from typing import TextIO

from bytelab_analysis.grouping import group_samples
from bytelab_analysis.model import Sample, Value, spell
from bytelab_analysis.results.metrics import METRICS, metric_of_score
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


def _score(sample: Sample) -> list[Value]:
    """A sample's score, its unit, and which way is better."""
    if not sample.scale or (value := metric_of_score(sample.scale).read(sample)) is None:
        return ["", "", ""]
    return [value, sample.scale.unit, sample.scale.better]


def write(run: Run, out: TextIO) -> None:
    params = sorted({key for sample in run.samples for key in sample.params})
    facts = sorted({key for sample in run.samples for key in sample.facts})
    named = [name for each in run.plan.experiments for name in (each.metric, *each.also)]
    known = {METRICS[n].key: METRICS[n] for n in (*METRICS, *named, run.plan.metric) if n}
    further = [metric for metric in known.values() if not metric.is_speed]
    scored = any(sample.scale for sample in run.samples)
    metrics = [m for m in further if any(m.read(sample) is not None for sample in run.samples)]
    rows = csv.writer(out)
    headers = [*_COLUMNS, *(f"param.{k}" for k in params), *(f"fact.{k}" for k in facts)]
    headers += [f"metric.{metric.key}" for metric in metrics]
    headers += ["score", "score_unit", "score_better"] if scored else []
    results = group_samples(run) if run.plan.environments else []
    unaffected = {(r.experiment, r.name, r.target): r.unaffected for r in results}
    rows.writerow([*headers, "environment", "unaffected"] if run.plan.environments else headers)
    for sample in run.samples:
        values = [getattr(sample, column) for column in _COLUMNS]
        values += [sample.params.get(key, "") for key in params]
        values += [sample.facts.get(key, "") for key in facts]
        values += ["" if (value := m.read(sample)) is None else value for m in metrics]
        values += _score(sample) if scored else []
        if environment := run.plan.environment_of(sample.target):
            cell = sample.experiment, sample.cell, sample.target
            values += [environment.name, unaffected.get(cell, "")]
        rows.writerow(map(_field, values))
