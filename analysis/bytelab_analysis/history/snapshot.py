"""The little that a history keeps of a run, so that a year of runs fits in memory."""

import statistics
from dataclasses import dataclass
from typing import Any, NamedTuple

from bytelab_analysis.model import Load, Manifest
from bytelab_analysis.modes import MODES, Accel, Mode
from bytelab_analysis.rundir import Run
from bytelab_analysis.rundir.differences import flatten
from bytelab_analysis.summary import Summary
from bytelab_analysis.wording.environments import definitions
from bytelab_analysis.wording.figures import shown_metric

_CIRCUMSTANCES = ("bytelab", "source", "machine", "cpus", "tools", "build", "programs", "targets")


class SeriesKey(NamedTuple):
    """What must be equal for two figures to belong on one line."""

    experiment: str
    cell: str
    target: str
    accel: Accel
    metric: str
    unit: str

    @property
    def mode(self) -> Mode:
        return MODES[self.accel]


@dataclass(frozen=True)
class Snapshot:
    name: str
    started: str
    machine: str
    medians: dict[SeriesKey, float]
    circumstances: dict[str, Any]  # under dotted keys
    load: Load


def take_snapshot(run: Run) -> Snapshot:
    """Emulated timings mean nothing, nor does a cell that failed or ran without its environment."""
    summary, medians = Summary(run), {}
    for result in summary.results:
        metric = shown_metric(result, summary.metric(result))
        values = result.values(metric).values()
        if values and result.status == "ok" and not (result.mode.emulated or result.unaffected):
            place = (result.experiment, result.name, result.target, result.accel)
            key = SeriesKey(*place, metric.name, result.unit_of(metric))
            medians[key] = max(statistics.median(values), metric.floor)
    manifest = run.manifest
    return Snapshot(
        name=run.name,
        started=manifest.get("started", ""),
        machine=_machine(manifest),
        medians=medians,
        circumstances=flatten(
            {key: manifest.get(key) for key in _CIRCUMSTANCES} | definitions(run.plan)
        ),
        load=manifest.get("load", {}),
    )


def _machine(manifest: Manifest) -> str:
    """Hardware alone: a new kernel or microcode is an event in one machine's history.

    A run records no host name, so machines that are built alike count as one.
    """
    facts = flatten(manifest.get("machine", {}))
    signature, cpus = facts.get("cpu.signature"), facts.get("cpu.topology.cpus")
    parts = [
        f"{facts.get('cpu.model') or 'an unknown CPU'}{f' ({signature})' if signature else ''}",
        cpus and f"{cpus} CPU{'' if cpus == 1 else 's'}",
        facts.get("hypervisor") and f"under {facts['hypervisor']}",
    ]
    return ", ".join(filter(None, parts))
