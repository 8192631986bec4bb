"""Runs a round once in each layout of a set, and makes one sample of each cell's runs.

The ratios of single layouts fall in clusters, between which a median never settles. So a sample is
the geometric mean over a whole set.
"""

import statistics
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import replace

from bytelab_analysis.model import COUNTER_SCOPE, Sample
from bytelab_analysis.results.metrics import HARDWARE_COUNTS, work_of


def over_layouts(
    layouts: Iterable[int], run_in: Callable[[int], Iterable[list[Sample]]]
) -> Iterator[list[Sample]]:
    """`run_in` runs the round's trials in one layout, and yields the samples of each."""
    trials: dict[str, list[list[Sample]]] = defaultdict(list)
    for layout in layouts:
        for samples in run_in(layout):
            trials[samples[0].trial].append(samples)
    return map(_of_the_set, trials.values())


def _of_the_set(runs: Sequence[list[Sample]]) -> list[Sample]:
    points: dict[str, list[Sample]] = defaultdict(list)
    for sample in (sample for run in runs for sample in run):
        points[sample.cell].append(sample)
    failed = next((run for run in runs if run[0].status in ("failed", "timeout")), None)
    whole = [_mean(samples) for samples in points.values() if len(samples) == len(runs)]
    samples = failed or whole or [replace(runs[0][0], status="failed", reason="its points varied")]
    first, *others = (replace(s, of=len(samples), cost_ns=0, footprint=None) for s in samples)
    first.cost_ns, first.footprint = sum(run[0].cost_ns for run in runs), runs[0][0].footprint
    return [first, *others]


def _mean(samples: list[Sample]) -> Sample:
    """Keeps the first sample's amount of work, at the mean speed."""
    if unmeasured := [sample for sample in samples if sample.status != "ok"]:
        return unmeasured[0]
    first = samples[0]
    pace = first.speed / statistics.geometric_mean(sample.speed for sample in samples)
    metrics = {
        name: _mean_amount([sample.metrics[name] for sample in samples])
        for name in first.metrics
        if all(name in sample.metrics for sample in samples)
    }
    if "cpu_ns" in metrics and first.bytes:  # it is read for each byte
        metrics["cpu_ns"] *= first.bytes / _mean_amount([sample.bytes for sample in samples])
    for name in (count.name for count in HARDWARE_COUNTS if COUNTER_SCOPE in first.facts):
        if len({sample.facts.get(COUNTER_SCOPE) for sample in samples}) > 1:
            metrics.pop(name, None)
        elif name in metrics:
            metrics[name] *= work_of(first) / _mean_amount([*map(work_of, samples)])
    return replace(first, ns=max(round(first.ns * pace), 1), metrics=metrics)


def _mean_amount(values: Sequence[float]) -> float:
    return statistics.geometric_mean(values) if all(values) else statistics.fmean(values)
