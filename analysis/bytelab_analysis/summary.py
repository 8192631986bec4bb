"""Groups a run's samples into cells and compares them, round by round."""

import statistics
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from itertools import pairwise
from typing import Literal

from bytelab_analysis import unpaired
from bytelab_analysis.costs import typical_costs
from bytelab_analysis.metrics import KERNEL_INSTRUCTIONS, METRICS, SPEED, Metric
from bytelab_analysis.model import Accel, Cell, Experiment, Params, Plan, Sample, Status, Value
from bytelab_analysis.rundir import Run
from bytelab_analysis.stats import Estimate, Rule, Verdict
from bytelab_analysis.units import canonical

Kind = Literal["baseline", "step", "control", "kernel", "build", "run"]
_Key = frozenset[tuple[str, int | str]]


def _key(params: Mapping[str, Value]) -> _Key:
    return frozenset((key, canonical(value)) for key, value in params.items())


def matches(params: Mapping[str, Value], wanted: Mapping[str, Value]) -> bool:
    """Whether `params` has every wanted value, however a size is spelt."""
    return all(k in params and canonical(params[k]) == canonical(v) for k, v in wanted.items())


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

    @cached_property
    def ok(self) -> list[Sample]:
        return [sample for sample in self.samples if sample.status == "ok"]

    def values(self, metric: Metric) -> dict[int, float]:
        """By round."""
        read = ((sample.round, metric.read(sample)) for sample in self.ok)
        return {number: value for number, value in read if value is not None}

    def estimate(self, metric: Metric) -> Estimate | None:
        values = list(self.values(metric).values())
        return self.rule.interval(values) if values else None

    @cached_property
    def metrics(self) -> list[Metric]:
        """Those that its samples have."""
        return [m for m in METRICS.values() if any(m.read(s) is not None for s in self.ok)]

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

    @property
    def status(self) -> Status:
        """The worst of its samples: a cell that failed once is not shown as healthy."""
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


@dataclass(frozen=True)
class Comparison:
    """`ratio` is how many times better the candidate is than the baseline.

    For speed that is the candidate's over the baseline's. For a metric of which less is better it
    is the inverse, so for every metric above 1 is better, and `faster` means better.
    """

    kind: Kind
    candidate: Result
    baseline: Result
    ratio: Estimate
    verdict: Verdict
    note: str = ""  # why there can be no verdict
    metric: Metric = SPEED
    rule: Rule = field(default_factory=Rule)

    @property
    def paired(self) -> bool:
        return self.kind != "run" and self.candidate.paired and self.baseline.paired

    def by(self, metric: Metric) -> "Comparison | None":
        """The same two results, compared in another metric."""
        if (SPEED if metric.is_speed else metric) == self.metric:
            return self
        return compare(self.candidate, self.baseline, self.kind, metric, self.rule)


def _gains(result: Result, metric: Metric) -> dict[int, float]:
    """The metric by round, turned so that more is better."""
    if metric is SPEED:
        return result.speeds
    power = 1 if metric.better == "higher" else -1
    return {n: max(value, metric.floor) ** power for n, value in result.values(metric).items()}


def ratios_by_round(
    candidate: Result, baseline: Result, metric: Metric = SPEED
) -> dict[int, float]:
    """The one pairing: a ratio for each round in which both succeeded."""
    if candidate.accel != baseline.accel or not (candidate.paired and baseline.paired):
        return {}
    ours, theirs = _gains(candidate, metric), _gains(baseline, metric)
    return {number: gain / theirs[number] for number, gain in ours.items() if number in theirs}


def paired_ratios(candidate: Result, baseline: Result, metric: Metric = SPEED) -> list[float]:
    return list(ratios_by_round(candidate, baseline, metric).values())


def why_no_verdict(candidate: Result, baseline: Result, metric: Metric) -> str:
    """What no number of rounds would cure; empty if the two can be judged."""
    sides = (candidate, baseline)
    if "tcg" in (candidate.accel, baseline.accel):
        return "emulated: timings get no verdict"
    if candidate.accel != baseline.accel:
        return "one side ran in a guest and the other did not"
    if metric.counted and any(side.facts.get("spins") for side in sides):
        return "a cell that spins counts its waiting too, so it gets no verdict"
    if metric.floor and not metric.counted:
        medians = [statistics.median(side.values(metric).values()) for side in sides]
        if max(medians) < metric.floor:
            return f"too little {metric.label} to measure"
    return ""


def compare(
    candidate: Result,
    baseline: Result,
    kind: Kind = "baseline",
    metric: Metric = SPEED,
    rule: Rule | None = None,
) -> Comparison | None:
    """The one comparison. None unless the two count the same thing, and can be set side by side."""
    metric, rule = SPEED if metric.is_speed else metric, rule or candidate.rule
    if candidate.moves_bytes != baseline.moves_bytes:
        return None
    if kind != "run" and candidate.paired and baseline.paired:
        if not (ratios := paired_ratios(candidate, baseline, metric)):
            return None
        ratio = rule.ratio(ratios)
    else:
        ours, theirs = (list(_gains(side, metric).values()) for side in (candidate, baseline))
        if not (ours and theirs):
            return None
        ratio, rule = unpaired.judged_interval(ours, theirs, rule)
    note = why_no_verdict(candidate, baseline, metric) or rule.too_few * (ratio.low is None)
    verdict = "inconclusive" if note else rule.verdict(ratio)
    return Comparison(kind, candidate, baseline, ratio, verdict, note, metric, rule)


class _Baselines:
    """Finds the baseline of each result. It may have fewer parameters than the result has."""

    def __init__(self, wanted: Params, results: list[Result]) -> None:
        self._wanted = wanted
        found = [result for result in results if matches(result.params, wanted)]
        self._index = {(result.target, _key(result.params)): result for result in found}
        self._shapes = sorted(dict.fromkeys(tuple(r.params) for r in found), key=len, reverse=True)

    def of(self, result: Result) -> Result | None:
        params = result.params | self._wanted
        for shape in self._shapes:
            key = _key({name: params[name] for name in shape if name in params})
            if baseline := self._index.get((result.target, key)):
                return baseline
        return None


class Summary:
    """A run's results in the order of its plan, and the comparisons that the plan asks for."""

    def __init__(self, run: Run) -> None:
        self.run = run
        self.experiments = {experiment.name: experiment for experiment in run.plan.experiments}
        self._results: dict[str, list[Result]] = defaultdict(list)
        self._controls: dict[str, list[Result]] = defaultdict(list)
        for result in _group(run):
            (self._controls if result.control else self._results)[result.experiment].append(result)

    @property
    def results(self) -> list[Result]:
        """All but the A/A controls."""
        return [result for results in self._results.values() for result in results]

    def select(
        self, experiment: str, where: Mapping[str, Value] | None = None, target: str | None = None
    ) -> list[Result]:
        return [
            result
            for result in self._results.get(experiment, [])
            if target in (None, result.target) and matches(result.params, where or {})
        ]

    def metric(self, result: Result) -> Metric:
        """The one that its table shows, and that its comparisons are judged by."""
        experiment = self.experiments.get(result.experiment)
        metric = METRICS[self.run.plan.metric or (experiment.metric if experiment else "time")]
        return KERNEL_INSTRUCTIONS if result.accel == "count" and not metric.counted else metric

    def further_metrics(self, experiment: Experiment) -> list[Metric]:
        """Those that its table shows beside the one that it is judged by."""
        results = [result for result in self.select(experiment.name) if result.ok]
        names = [experiment.metric, *experiment.also, *(n for n, m in METRICS.items() if m.counted)]
        return [
            metric
            for metric in (METRICS[name] for name in dict.fromkeys(names))
            if any(metric in r.metrics and metric != self.metric(r) for r in results)
        ]

    def ceiling(self, result: Result) -> Comparison | None:
        """The result against its declared ceiling: the ratio is the share reached."""
        experiment, _, name = (result.planned.ceiling if result.planned else "").partition("/")
        for top in self.select(experiment, target=result.target):
            if top.name == name and top is not result:
                return compare(result, top)
        return None

    def winner(self, experiment: str) -> Result | None:
        """The fastest finalist of a search, by the fresh samples alone."""
        if not self.experiments[experiment].search:
            return None
        finalists = [r for r in self.select(experiment) if r.status == "ok" and r.accel != "tcg"]
        finalists = [result for result in finalists if result.speeds]
        return max(finalists, key=lambda r: statistics.median(r.speeds.values()), default=None)

    @cached_property
    def comparisons(self) -> list[Comparison]:
        pairs = [
            (candidate, baseline, kind)
            for experiment in self.experiments.values()
            for candidate, baseline, kind in self._pairs(experiment)
            if baseline is not None and baseline is not candidate and candidate.ok and baseline.ok
        ]
        tests = sum(kind != "control" for *_, kind in pairs) if self.run.plan.joint else 1
        found = (
            compare(ours, theirs, kind, self.metric(ours), replace(ours.rule, tests=tests or 1))
            for ours, theirs, kind in pairs
        )
        return [comparison for comparison in found if comparison]

    def _pairs(self, experiment: Experiment) -> Iterator[tuple[Result, Result | None, Kind]]:
        results = self.select(experiment.name)
        index = {(result.target, _key(result.params)): result for result in results}
        steps = [r for r in results if not (r.planned and r.planned.reference)]
        names = dict.fromkeys(r.params["name"] for r in steps if "name" in r.params)
        before = {later: earlier for earlier, later in pairwise(names)}
        plan = self.run.plan
        baselines = _Baselines(experiment.baseline, results)
        for result in results:
            if plan.kind not in ("gate", "bisect"):  # those ask only what a revision changed
                baseline = baselines.of(result)
                yield result, baseline, "baseline"
                if experiment.chain and (name := result.params.get("name")) in before:
                    step = index.get((result.target, _key(result.params | {"name": before[name]})))
                    yield result, None if step is baseline else step, "step"
            on_first_target = index.get((plan.targets[0], _key(result.params)))
            is_build = plan.kind_of(result.target) == "build"
            yield result, on_first_target, "build" if is_build else "kernel"
        for control in self._controls.get(experiment.name, []):
            yield control, index.get((control.target, _key(control.params))), "control"


def _rule(plan: Plan, accel: Accel) -> Rule:
    if accel == "count":
        return Rule("spread", plan.margin)
    return Rule("sequential" if plan.budget_s else "fixed", plan.margin)


def _group(run: Run) -> Iterable[Result]:
    cells = {cell.id: (place, cell) for place, cell in enumerate(run.plan.cells)}
    by_trial = {trial.id: cells.get(trial.cell) for trial in run.plan.trials}
    targets = {target: place for place, target in enumerate(run.plan.targets)}
    apart = {experiment.name for experiment in run.plan.experiments if not experiment.paired}
    costs = typical_costs(run.plan, run.samples)
    groups: dict[tuple[object, ...], tuple[int, Result]] = {}
    for s in run.samples:
        if s.screen and s.status == "ok":
            continue
        key = (s.experiment, s.cell, s.target, s.accel, s.control)
        if key not in groups:
            place, cell = by_trial.get(s.trial) or (len(groups), None)
            paired, rule = s.experiment not in apart, _rule(run.plan, s.accel)
            cost = costs.get((cell.id, s.target), 0) if cell else 0
            groups[key] = place, Result(*key, s.params, cell, [], paired, rule, cost)
        groups[key][1].samples.append(s)

    def order(entry: tuple[int, Result]) -> tuple[object, ...]:
        """Sweeps run shuffled, so their points are put in order here."""
        place, result = entry
        values = [canonical(value) for value in result.params.values()]
        return targets.get(result.target, 0), place, [(isinstance(v, str), v) for v in values]

    return [result for _, result in sorted(groups.values(), key=order)]
