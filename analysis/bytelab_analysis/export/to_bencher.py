"""Bencher Metric Format: each healthy cell's median and interval, in every metric that it shows."""

import json
from typing import TextIO

from bytelab_analysis.model import NATIVE
from bytelab_analysis.results.metrics import Metric
from bytelab_analysis.rundir import Run
from bytelab_analysis.stats import Estimate
from bytelab_analysis.summary import Result, Summary
from bytelab_analysis.wording.figures import shown_metric

_MEASURES = {"time": "latency"}  # where Bencher has a name of its own


def _name(result: Result) -> str:
    """A guest's figures never join the history of the host's, nor emulated ones that of KVM's."""
    where = "" if result.target == NATIVE else f" on {result.target}"
    how = f" ({result.mode.label})" if result.mode.label else ""
    return f"{result.experiment}/{result.name}{where}{how}"


def _measure(metric: Metric, result: Result) -> str:
    """Hardware counts of another scope than the usual get a history of their own."""
    if metric.hardware:
        return f"{metric.key} {result.unit_of(metric).partition(' ')[2]}".rstrip()
    return _MEASURES.get(metric.name, metric.key)


def _values(estimate: Estimate) -> dict[str, float]:
    fields = {"value": estimate.median, "lower_value": estimate.low, "upper_value": estimate.high}
    return {key: value for key, value in fields.items() if value is not None}


def write(run: Run, out: TextIO) -> None:
    summary = Summary(run)
    benchmarks = {}
    for name, experiment in summary.experiments.items():
        further = summary.further_metrics(experiment)
        for result in summary.select(name):
            if result.status != "ok" or result.unaffected:
                continue
            benchmarks[_name(result)] = {
                _measure(metric, result): _values(estimate)
                for metric in (shown_metric(result, summary.metric(result)), *further)
                if (estimate := result.estimate(metric))
            }
    out.write(json.dumps(benchmarks, indent=1) + "\n")
