"""The samples of one cell on one target, and the figures that they give."""

import statistics
from collections import Counter, defaultdict
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import PurePath

from bytelab_analysis.model import (
    COUNTER_SCOPE,
    Cell,
    Environment,
    Footprint,
    Params,
    Sample,
    Scale,
    Status,
    Value,
)
from bytelab_analysis.modes import MODES, Accel, Mode
from bytelab_analysis.results.metrics import METRICS, SPEED, Metric, metric_of_score
from bytelab_analysis.stats import Estimate, Rule
from bytelab_analysis.stats.drift import Drift, find_drift


@dataclass
class Result:
    """Everything measured for one cell, or one point of a sweep, on one target."""

    experiment: str
    name: str
    target: str
    accel: Accel
    control: bool
    params: Params
    planned: Cell | None  # None in an imported run
    samples: list[Sample] = field(default_factory=list)
    paired: bool = True  # as its experiment is
    rule: Rule = field(default_factory=Rule)  # as its run's is
    cost_s: float = 0  # of one more trial, which the points of a sweep share; 0 if unknown
    footprint: Footprint | None = None  # the lab's own cells have one only in an environment
    tree_unused: bool = False  # its target is a build, of which no cell used any file
    declared: tuple[Metric, ...] = ()  # the user's own metrics that its run names
    # If it was counted: each count but instructions by place, in the metric's unit. The points of
    # a sweep all have the figures of the whole sweep.
    places: dict[Metric, dict[str, float]] = field(default_factory=dict)
    environment: Environment | None = None  # its target's

    @property
    def is_watched_command(self) -> bool:
        """Whether it gets the rules for users' commands, such as those on stalls and drift."""
        is_labs = self.environment and self.planned and not self.planned.is_users
        return bool(self.footprint) and not is_labs

    @cached_property
    def unaffected(self) -> str:
        """Why its environment did not take effect in it; empty if it did, or there is none."""
        if not (self.environment and self.footprint):
            return ""
        preloads = tuple(PurePath(name).name for name in self.environment.preload)
        lost = [n for n in self.footprint.not_loaded if PurePath(n).name.startswith(preloads)]
        return self.footprint.unaffected or (f"{lost[0]} was not loaded" if lost else "")

    @property
    def mode(self) -> Mode:
        return MODES[self.accel]

    @property
    def short_name(self) -> str:
        """Its name, or its experiment's if that has only this cell."""
        return self.experiment if self.name == "default" else self.name

    @cached_property
    def ok(self) -> list[Sample]:
        return [sample for sample in self.samples if sample.status == "ok"]

    @cached_property
    def scale(self) -> Scale | None:
        """The terms of its figures, if they are scores."""
        return self.ok[0].scale if self.ok else None

    def values(self, metric: Metric) -> dict[int, float]:
        """The metric's value in each round that has one. Hardware counts are all of one scope."""
        samples = self._in_scope if metric.hardware else self.ok
        read = ((sample.round, metric.read(sample)) for sample in samples)
        return {number: value for number, value in read if value is not None}

    @cached_property
    def counter_scope(self) -> str:
        """What most of its hardware counts cover; empty if it has none."""
        return str(self.facts.get(COUNTER_SCOPE, ""))

    @cached_property
    def _in_scope(self) -> list[Sample]:
        return [s for s in self.ok if s.facts.get(COUNTER_SCOPE) == self.counter_scope]

    def unit_of(self, metric: Metric) -> str:
        """The unit of `values`."""
        return metric.unit_of(
            (self._in_scope if metric.hardware and self._in_scope else self.ok)[0]
        )

    def estimate(self, metric: Metric) -> Estimate | None:
        values = list(self.values(metric).values())
        return self.rule.interval(values) if values else None

    @cached_property
    def metrics(self) -> list[Metric]:
        """The metrics that the samples have."""
        scored = [metric_of_score(self.scale)] if self.scale else []
        known = dict.fromkeys([*METRICS.values(), *self.declared, *scored])
        return [m for m in known if any(m.read(s) is not None for s in self.ok)]

    @cached_property
    def speeds(self) -> dict[int, float]:
        """Sample.speed by round."""
        return self.values(SPEED)

    @cached_property
    def throughput(self) -> Estimate | None:
        """Bytes a second."""
        return self.estimate(METRICS["throughput"])

    @cached_property
    def time(self) -> Estimate | None:
        """Nanoseconds an operation, or a run where operations are not counted."""
        return self.estimate(METRICS["time"])

    @cached_property
    def moves_bytes(self) -> bool:
        return any(sample.bytes for sample in self.ok)

    @cached_property
    def drift(self) -> Drift | None:
        """A steady move in the cell's times. One that leaves nothing behind has none."""
        keeps_state = self.footprint and self.footprint.state != "none"
        if not (keeps_state and self.is_watched_command and self.speeds):
            return None
        runs = sorted(self.ok, key=lambda sample: sample.round)
        times, launches = [1 / run.speed for run in runs], [run.launch_ns for run in runs]
        return find_drift(times, launches, self.rule.margin)

    @cached_property
    def reached(self) -> dict[str, int] | None:
        """Sample.reached, with each function's middle figure among the rounds that reached it."""
        rounds = [sample.reached for sample in self.ok if sample.reached is not None]
        if not rounds:
            return None
        names = dict.fromkeys(name for reached in rounds for name in reached)
        return {
            name: statistics.median_low([r[name] for r in rounds if r.get(name)] or [0])
            for name in names
        }

    @property
    def status(self) -> Status:
        """The worst status of the samples: a cell that failed once is not shown as healthy."""
        seen = {sample.status for sample in self.samples}
        order: tuple[Status, ...] = ("failed", "timeout", "ok", "skipped")
        return next(status for status in order if status in seen)

    @property
    def reasons(self) -> list[str]:
        return list(dict.fromkeys(sample.reason for sample in self.samples if sample.reason))

    @cached_property
    def facts(self) -> Params:
        """For each fact, its middle number or its commonest text."""
        seen: dict[str, list[Value]] = defaultdict(list)
        for sample in self.ok:
            for key, value in sample.facts.items():
                seen[key].append(value)
        return {key: _typical(values) for key, values in seen.items()}


def _typical(values: list[Value]) -> Value:
    numbers = [value for value in values if not isinstance(value, str)]
    if len(numbers) == len(values):
        return sorted(numbers)[len(numbers) // 2]
    return Counter(values).most_common(1)[0][0]
