"""Groups a run's samples into cells and compares them, round by round."""

import statistics
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, field
from functools import cached_property
from itertools import pairwise
from typing import Literal

from bytelab_analysis import stats, unpaired
from bytelab_analysis.model import Accel, Cell, Experiment, Params, Sample, Status, Value
from bytelab_analysis.rundir import Run
from bytelab_analysis.stats import Estimate, Verdict
from bytelab_analysis.units import canonical

Kind = Literal["baseline", "step", "control", "kernel"]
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

    @cached_property
    def ok(self) -> list[Sample]:
        return [sample for sample in self.samples if sample.status == "ok"]

    @cached_property
    def speeds(self) -> dict[int, float]:
        """Sample.speed by round."""
        return {sample.round: sample.speed for sample in self.ok}

    @cached_property
    def throughput(self) -> Estimate | None:
        """Bytes a second."""
        values = [sample.speed for sample in self.ok if sample.bytes]
        return stats.median_interval(values) if values else None

    @cached_property
    def time(self) -> Estimate | None:
        """Nanoseconds an operation, or a run where operations are not counted."""
        values = [sample.ns / (sample.ops or 1) for sample in self.ok]
        return stats.median_interval(values) if values else None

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
    """`ratio` is the candidate's speed over the baseline's: above 1 is faster."""

    kind: Kind
    candidate: Result
    baseline: Result
    ratio: Estimate
    verdict: Verdict
    note: str = ""  # why there can be no verdict

    @property
    def paired(self) -> bool:
        return self.candidate.paired and self.baseline.paired


def paired_ratios(candidate: Result, baseline: Result) -> list[float]:
    """One ratio of speeds for each round in which both succeeded."""
    if candidate.accel != baseline.accel or not (candidate.paired and baseline.paired):
        return []
    return [v / baseline.speeds[r] for r, v in candidate.speeds.items() if r in baseline.speeds]


def _ratio(candidate: Result, baseline: Result) -> Estimate | None:
    if candidate.paired and baseline.paired:
        ratios = paired_ratios(candidate, baseline)
        return stats.ratio_interval(ratios) if ratios else None
    sides = [list(side.speeds.values()) for side in (candidate, baseline)]
    return unpaired.shift_interval(*sides) if all(sides) else None


def compare(candidate: Result, baseline: Result, kind: Kind = "baseline") -> Comparison | None:
    """None unless the two share a round, and count the same thing."""
    ratio = _ratio(candidate, baseline)
    if not ratio or (candidate.throughput is None) != (baseline.throughput is None):
        return None
    note = ""
    if candidate.accel == "tcg":
        note = "emulated: timings get no verdict"
    elif ratio.low is None:
        note = stats.TOO_FEW
    verdict = "inconclusive" if note else stats.verdict(ratio)
    return Comparison(kind, candidate, baseline, ratio, verdict, note)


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
        return max(finalists, key=lambda r: statistics.median(r.speeds.values()), default=None)

    @cached_property
    def comparisons(self) -> list[Comparison]:
        found = (
            compare(candidate, baseline, kind)
            for experiment in self.experiments.values()
            for candidate, baseline, kind in self._pairs(experiment)
            if baseline is not None and baseline is not candidate
        )
        return [comparison for comparison in found if comparison]

    def _pairs(self, experiment: Experiment) -> Iterator[tuple[Result, Result | None, Kind]]:
        results = self.select(experiment.name)
        index = {(result.target, _key(result.params)): result for result in results}
        steps = [r for r in results if not (r.planned and r.planned.reference)]
        names = dict.fromkeys(r.params["name"] for r in steps if "name" in r.params)
        before = {later: earlier for earlier, later in pairwise(names)}
        first_target = self.run.plan.targets[0]
        baselines = _Baselines(experiment.baseline, results)
        for result in results:
            baseline = baselines.of(result)
            yield result, baseline, "baseline"
            if experiment.chain and (name := result.params.get("name")) in before:
                step = index.get((result.target, _key(result.params | {"name": before[name]})))
                yield result, None if step is baseline else step, "step"
            yield result, index.get((first_target, _key(result.params))), "kernel"
        for control in self._controls.get(experiment.name, []):
            yield control, index.get((control.target, _key(control.params))), "control"


def _group(run: Run) -> Iterable[Result]:
    cells = {cell.id: (place, cell) for place, cell in enumerate(run.plan.cells)}
    by_trial = {trial.id: cells.get(trial.cell) for trial in run.plan.trials}
    targets = {target: place for place, target in enumerate(run.plan.targets)}
    apart = {experiment.name for experiment in run.plan.experiments if not experiment.paired}
    groups: dict[tuple[object, ...], tuple[int, Result]] = {}
    for s in run.samples:
        if s.screen and s.status == "ok":
            continue
        key = (s.experiment, s.cell, s.target, s.accel, s.control)
        if key not in groups:
            place, cell = by_trial.get(s.trial) or (len(groups), None)
            groups[key] = place, Result(*key, s.params, cell, paired=s.experiment not in apart)
        groups[key][1].samples.append(s)

    def order(entry: tuple[int, Result]) -> tuple[object, ...]:
        """Sweeps run shuffled, so their points are put in order here."""
        place, result = entry
        values = [canonical(value) for value in result.params.values()]
        return targets.get(result.target, 0), place, [(isinstance(v, str), v) for v in values]

    return [result for _, result in sorted(groups.values(), key=order)]
