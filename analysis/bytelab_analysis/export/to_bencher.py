"""Bencher Metric Format: each healthy cell's median and interval."""

import json
from typing import TextIO

from bytelab_analysis.model import NATIVE
from bytelab_analysis.rundir import Run
from bytelab_analysis.stats import Estimate
from bytelab_analysis.summary import Result, Summary


def _name(result: Result) -> str:
    """A guest's figures never join the history of the host's, nor emulated ones that of KVM's."""
    where = "" if result.target == NATIVE else f" on {result.target}"
    how = {"native": "", "kvm": " (kvm)", "tcg": " (emulated)"}[result.accel]
    return f"{result.experiment}/{result.name}{where}{how}"


def _metric(estimate: Estimate) -> dict[str, float]:
    fields = {"value": estimate.median, "lower_value": estimate.low, "upper_value": estimate.high}
    return {key: value for key, value in fields.items() if value is not None}


def write(run: Run, out: TextIO) -> None:
    summary = Summary(run)
    benchmarks = {}
    for name, experiment in summary.experiments.items():
        for result in summary.select(name):
            if result.status != "ok":
                continue
            if experiment.metric == "throughput" and result.throughput:
                benchmarks[_name(result)] = {"throughput": _metric(result.throughput)}
            elif result.time:
                benchmarks[_name(result)] = {"latency": _metric(result.time)}
    out.write(json.dumps(benchmarks, indent=1) + "\n")
