"""Go's benchmark format, one line a sample, for benchstat and the tools around it."""

import re
from typing import TextIO

from bytelab_analysis.model import ALLOCATED_BYTES, ALLOCATIONS, Sample
from bytelab_analysis.results.metrics import METRICS, Metric
from bytelab_analysis.rundir import Run
from bytelab_analysis.summary import Result, Summary

_GO_UNITS = {ALLOCATED_BYTES: "B/op", ALLOCATIONS: "allocs/op"}


def _word(text: str) -> str:
    """Percent-encodes what would end a name or start a part of it, so that names stay distinct."""
    return "".join(
        c if c.isprintable() and c not in " /%" else "".join(f"%{b:02X}" for b in c.encode())
        for c in text
    )


def _name(result: Result) -> str:
    parts = [_word(part) for part in result.name.split(",")]
    name = "/".join([_word(result.experiment[:1].upper() + result.experiment[1:]), *parts])
    return "Benchmark" + re.sub(r"-(\d+)$", r"%2D\1", name)  # or it would be read as GOMAXPROCS


def _unit(metric: Metric, sample: Sample) -> str:
    """benchstat tells metrics apart by their units alone: `user-time-ns`."""
    if metric.is_speed:
        return "ns/op" if metric.name == "time" else metric.unit_of(sample).replace(" ", "-")
    words = f"{metric.label} {metric.unit_of(sample)}".split()
    return _GO_UNITS.get(metric.name) or "-".join(words)


def _direction(metric: Metric, result: Result) -> str:
    """The line that tells benchstat which way a user's own metric is better."""
    if metric.name in _GO_UNITS or not result.ok:
        return ""
    return f"Unit {_unit(metric, result.ok[0])} better={metric.better}\n"


def write(run: Run, out: TextIO) -> None:
    summary = Summary(run)
    place, declared = None, {""}
    for result in (result for result in summary.results if not result.unaffected):
        if place != (result.target, result.accel):
            place = result.target, result.accel
            out.write(f"target: {_word(result.target)}\naccel: {result.accel}\n")
            if result.environment:
                out.write(f"environment: {_word(result.environment.name)}\n")
        experiment = summary.experiments.get(result.experiment)
        further = summary.further_metrics(experiment) if experiment else []
        metrics = [summary.metric(result), *further]
        speeds = ["time"] * (metrics[0].name == "time" or not result.moves_bytes) + ["throughput"]
        if result.scale and "rate" in (metric.name for metric in result.metrics):
            speeds = ["rate"]
        metrics = [*(METRICS[name] for name in speeds), *(m for m in metrics if not m.is_speed)]
        for metric in metrics:
            if metric.exact and (line := _direction(metric, result)) not in declared:
                declared.add(line)
                out.write(line)
        for sample in result.ok:
            read = ((metric.read(sample), _unit(metric, sample)) for metric in metrics)
            values = " ".join(f"{value:.9g} {unit}" for value, unit in read if value is not None)
            out.write(f"{_name(result)} {1 if sample.scale else sample.ops or 1} {values}\n")
