"""Compares a run's results, round by round."""

import math
import statistics
from collections import defaultdict
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from itertools import pairwise

from bytelab_analysis.grouping import group_samples
from bytelab_analysis.model import (
    Experiment,
    Params,
    Value,
)
from bytelab_analysis.modes import KVM
from bytelab_analysis.results import counted
from bytelab_analysis.results.counters import counter_doubt
from bytelab_analysis.results.doubts import NOT_EXERCISED, Doubt, find_doubts
from bytelab_analysis.results.metrics import (
    ALL_INSTRUCTIONS,
    BULK_BYTES,
    HARDWARE_COUNTS,
    HIDDEN_COUNTS,
    INSTRUCTIONS,
    KERNEL_INSTRUCTIONS,
    METRICS,
    SPEED,
    Metric,
    metric_of_score,
)
from bytelab_analysis.results.result import Result as Result
from bytelab_analysis.results.weights import Move
from bytelab_analysis.rundir import Run
from bytelab_analysis.rundir.command import run_command
from bytelab_analysis.stats import MARGIN, Estimate, Rule, Verdict, unpaired
from bytelab_analysis.stats.drift import SETTLED_BY
from bytelab_analysis.stats.stalls import Stalls, find_stalls, pairs_needed
from bytelab_analysis.target_kinds import BUILD, ENVIRONMENT, TARGET_KINDS
from bytelab_analysis.throttled import THROTTLED, lost_to_quota
from bytelab_analysis.units import canonical

# What a candidate is compared with: "baseline", "step" or "control" on its own target, itself in
# another "run", or itself on another target, which the TargetKind's `comparison` names.
Kind = str
_Key = frozenset[tuple[str, int | str]]


def _key(params: Mapping[str, Value]) -> _Key:
    return frozenset((key, canonical(value)) for key, value in params.items())


def matches(params: Mapping[str, Value], wanted: Mapping[str, Value]) -> bool:
    """Whether `params` has every wanted value, however a size is spelt."""
    return all(k in params and canonical(params[k]) == canonical(v) for k, v in wanted.items())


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
    doubts: tuple[Doubt, ...] = ()  # with any, `note` tells them
    stalls: Stalls | None = None  # where they take the mean time further than the median shows
    rounds_owed: int = 0  # before `same` or a pass: to have met a stall, or to tell a drift

    @property
    def paired(self) -> bool:
        return self.kind != "run" and self.candidate.paired and self.baseline.paired

    @property
    def across_targets(self) -> bool:
        """Whether it sets a cell on one target against the same cell on another."""
        return any(self.kind == kind.comparison for kind in TARGET_KINDS.values())

    @property
    def across_environments(self) -> bool:
        return self.kind == ENVIRONMENT.comparison

    @property
    def unaffected(self) -> list[Result]:
        """The sides in which their environment did not take effect."""
        return [side for side in (self.candidate, self.baseline) if side.unaffected]

    @property
    def instructions(self) -> Metric:
        """Those that judge it, if it was counted. An environment changes user space's as well."""
        has_environment = self.candidate.environment or self.baseline.environment
        may_differ = self.across_environments or (self.kind == "run" and has_environment)
        return (
            ALL_INSTRUCTIONS
            if may_differ or self.metric is ALL_INSTRUCTIONS
            else KERNEL_INSTRUCTIONS
        )

    def by(self, metric: Metric) -> "Comparison | None":
        """The same two results, compared in another metric."""
        if (SPEED if metric.is_speed else metric) == self.metric:
            return self
        found = compare(self.candidate, self.baseline, self.kind, metric, self.rule)
        if found and self.has_doubt(NOT_EXERCISED) and found.verdict in ("same", "inconclusive"):
            return _doubted(found, *self.doubts)
        return found

    def has_doubt(self, name: str) -> bool:
        return any(doubt.name == name for doubt in self.doubts)

    @cached_property
    def moves(self) -> dict[Metric, Move]:
        """How each weighed count changed. Empty for timings, and for runs that lack any of them."""
        sides = self.candidate, self.baseline
        counts = self.instructions, BULK_BYTES, *HIDDEN_COUNTS
        found = [compare(*sides, self.kind, metric, self.rule) for metric in counts]
        moves = {c.metric: Move(c.metric, *sides, c.verdict, counts[0]) for c in found if c}
        return moves if len(moves) == len(counts) else {}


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
    """Names an obstacle that no number of rounds would remove; empty if the two can be judged."""
    sides = (candidate, baseline)
    if any(side.mode.emulated for side in sides):
        return "emulated: timings get no verdict"
    if candidate.accel != baseline.accel:
        return "one side ran in a guest and the other did not"
    if (metric.counted or metric.hardware) and any(side.facts.get("spins") for side in sides):
        return "a cell that spins counts its waiting too, so it gets no verdict"
    if metric.floor and not (metric.counted or metric.exact):
        medians = [statistics.median(side.values(metric).values()) for side in sides]
        if max(medians) < metric.floor:
            return f"too little {metric.label} to measure"
    if _is_lost_in_rounding(candidate, baseline, metric):
        return "its figure is printed with too few digits to judge at this margin"
    return ""


def _is_lost_in_rounding(candidate: Result, baseline: Result, metric: Metric) -> bool:
    """Whether rounding alone could make or hide a change, as between times of `3 ns` and `4 ns`."""
    errors, figures = [], []
    for side in (candidate, baseline):
        if not (metric.is_speed and side.scale and side.speeds):
            return False
        figures.append(statistics.median(side.values(metric_of_score(side.scale)).values()))
        errors.append(side.scale.step / 2 / figures[-1])
    margin, gap = math.log1p(candidate.rule.margin), abs(math.log(figures[0] / figures[1]))
    return sum(errors) > margin > 0 and gap < margin + sum(errors)


def _count_alike(candidate: Result, baseline: Result) -> bool:
    ours, theirs = (side.scale and side.scale.unit for side in (candidate, baseline))
    return ours == theirs and candidate.moves_bytes == baseline.moves_bytes


def compare(
    candidate: Result,
    baseline: Result,
    kind: Kind = "baseline",
    metric: Metric = SPEED,
    rule: Rule | None = None,
) -> Comparison | None:
    """The one comparison. None unless the two count the same thing, and can be set side by side."""
    metric, rule = SPEED if metric.is_speed else metric, rule or candidate.rule
    if not _count_alike(candidate, baseline):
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
    note = why_no_verdict(candidate, baseline, metric)
    if not note and ratio.low is None:
        note = rule.too_few
    verdict = "inconclusive" if note else rule.verdict(ratio)
    found = Comparison(kind, candidate, baseline, ratio, verdict, note, metric, rule)
    if doubt := _throttled(candidate) or _throttled(baseline):
        return _doubted(found, doubt)
    if doubt := counter_doubt(candidate, baseline, metric, ratio.n):
        return _doubted(found, doubt)
    if not (candidate.footprint or baseline.footprint):
        return found
    if metric is SPEED and not note and any(s.is_watched_command for s in (candidate, baseline)):
        found = _with_stalls(found)
    return _with_doubts(found)


def _throttled(side: Result) -> Doubt | None:
    if not (lost := lost_to_quota(side.samples)):
        return None
    how, _, remedy = lost[0].reason.partition("; ")
    runs = f"{len(lost):,} of {len(side.samples):,} runs of '{side.short_name}'"
    return Doubt(THROTTLED, f"{runs} went untimed, being {how}", remedy)


def _with_stalls(found: Comparison) -> Comparison:
    """Where the mean time contradicts the median, the median has no verdict of its own."""
    ours, theirs, rule = found.candidate, found.baseline, found.rule
    rounds = [n for n in ours.speeds if n in theirs.speeds]  # between runs, any pairing is fair
    if not rounds:
        return found
    our_times, their_times = ([1 / side.speeds[n] for n in rounds] for side in (ours, theirs))
    stalls = find_stalls(our_times, their_times, rule)
    verdict: Verdict = "slower" if stalls and stalls.of_candidate else "faster"
    if stalls and verdict != found.verdict:
        found = replace(
            found, stalls=stalls, verdict=verdict if stalls.confirmed else "inconclusive"
        )
    if rule.method == "sequential" and not ours.scale:  # a score is already an average
        owed = max(pairs_needed(ours.cost_s + theirs.cost_s) - len(rounds), 0)
        found = replace(found, rounds_owed=owed)
        if owed and found.verdict == "same":
            return replace(found, verdict="inconclusive")
    return found


def _with_doubts(found: Comparison) -> Comparison:
    sides = (found.candidate, found.baseline)
    doubts, suspected = find_doubts(*sides), any(side.drift for side in sides)
    slower_build = found.kind == BUILD.comparison and found.verdict == "slower"
    if slower_build and all(map(_keeps_to_itself, sides)):
        # Each began with a fresh tree and has had the same runs, so run for run the work was equal.
        doubts, suspected = tuple(doubt for doubt in doubts if doubt.name != "drift"), False
    if doubts:
        return _doubted(found, *doubts)
    if suspected and found.rule.method == "sequential" and found.ratio.n < SETTLED_BY:
        return replace(found, verdict="inconclusive", rounds_owed=max(found.rounds_owed, 1))
    return found


def _doubted(found: Comparison, *doubts: Doubt) -> Comparison:
    note = ". ".join(map(str, doubts))
    return replace(found, verdict="inconclusive", note=note, doubts=doubts, stalls=None)


def _keeps_to_itself(result: Result) -> bool:
    return bool(result.footprint and result.footprint.state != "shared")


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
        for result in group_samples(run):
            (self._controls if result.control else self._results)[result.experiment].append(result)

    @property
    def results(self) -> list[Result]:
        """Every result but those of the A/A controls."""
        return [result for results in self._results.values() for result in results]

    def select(
        self, experiment: str, where: Mapping[str, Value] | None = None, target: str | None = None
    ) -> list[Result]:
        return [
            result
            for result in self._results.get(experiment, [])
            if target in (None, result.target) and matches(result.params, where or {})
        ]

    @cached_property
    def base_targets(self) -> dict[str, str]:
        """For each later kernel or build, the first one's target in the same environment."""
        plan = self.run.plan
        return {
            target: base
            for target in plan.targets
            for base, kind in plan.baselines_of(target)
            if kind != ENVIRONMENT.comparison
        }

    def changed_functions(self, target: str) -> list[str] | None:
        """The kernel functions that differ from the first kernel's; None if that is not known."""
        names = self.run.manifest.get("targets", {}).get(target, {}).get("changed_functions")
        return [*map(str, names)] if isinstance(names, list) else None

    def _named_metric(self, result: Result) -> Metric:
        experiment = self.experiments.get(result.experiment)
        metric = METRICS[self.run.plan.metric or (experiment.metric if experiment else "time")]
        return ALL_INSTRUCTIONS if metric is INSTRUCTIONS and result.mode.counted else metric

    def metric(self, result: Result) -> Metric:
        """The metric that a result's table shows. Only `weighed` judges it by another."""
        metric = self._named_metric(result)
        if result.mode.counted and not metric.counted:
            return KERNEL_INSTRUCTIONS
        return metric_of_score(result.scale) if result.scale and metric.is_speed else metric

    def further_metrics(self, experiment: Experiment) -> list[Metric]:
        """The metrics that an experiment's table shows beside the one that it is judged by."""
        results = [result for result in self.select(experiment.name) if result.ok]
        names = [experiment.metric, *experiment.also, *(n for n, m in METRICS.items() if m.counted)]
        names += [count.name for count in HARDWARE_COUNTS]
        return [
            metric
            for metric in (METRICS[name] for name in dict.fromkeys(names))
            if any(self._is_further(metric, result) for result in results)
        ]

    def _is_further(self, metric: Metric, result: Result) -> bool:
        """A score's speed is shown once, in its own terms."""
        own = self.metric(result)
        same = metric == own or bool(result.scale and metric.is_speed and own.is_speed)
        return metric in result.metrics and not same

    def ceiling(self, result: Result) -> Comparison | None:
        """The result against its declared ceiling: the ratio is the share reached."""
        experiment, _, name = (result.planned.ceiling if result.planned else "").partition("/")
        for top in self.select(experiment, target=result.target):
            if top.name == name and top is not result:
                return compare(result, top)
        return None

    def winner(self, experiment: str, delivery: str | None = None) -> Result | None:
        """The fastest finalist of a search, by the fresh samples alone; or of one delivery."""
        if not self.experiments[experiment].search:
            return None
        finalists = [r for r in self.select(experiment) if r.status == "ok" and not r.mode.emulated]
        finalists = [result for result in finalists if result.speeds and not result.unaffected]
        if delivery is not None:
            finalists = [r for r in finalists if r.planned and r.planned.delivery == delivery]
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
        return [self.weighed(c) if c.across_targets else c for c in found if c]

    def weighed(self, found: Comparison) -> Comparison:
        """A counted cell against itself on another target: in the count that moved, with doubts."""
        is_named = self._named_metric(found.candidate).counted
        if found.metric.counted and not is_named:
            found = found.by(found.instructions) or found
        if not found.metric.counted or found.note not in ("", found.rule.too_few):
            return found
        ours, moves = found.candidate, found.moves
        if moves and not is_named:
            found = found.by(counted.headline(moves, found.rule.margin)) or found
        doubt = None
        if moves and (found.metric == found.instructions or not is_named):
            rivals = HIDDEN_COUNTS if is_named else moves
            doubt = counted.blind(moves, found.metric, rivals, self._how_to_time(found))
        is_of_patch = found.across_targets and not found.across_environments
        if not doubt and is_of_patch and found.verdict in ("same", "inconclusive"):
            doubt = counted.not_exercised(ours, found.baseline, self.changed_functions(ours.target))
        return _doubted(found, doubt) if doubt else found

    def _how_to_time(self, found: Comparison) -> str:
        experiments = [self.experiments[found.candidate.experiment]]
        timed = replace(self.run.plan, accel=KVM.name, margin=MARGIN)
        targets = found.baseline.target, found.candidate.target
        if found.across_targets and (command := run_command(timed, experiments, targets)):
            return f"time it: {command}"
        sides = "environments" if found.across_environments else "kernels"
        return f"time both {sides}, with --accel {KVM.name}"

    def _pairs(self, experiment: Experiment) -> Iterator[tuple[Result, Result | None, Kind]]:
        results = self.select(experiment.name)
        index = {(result.target, _key(result.params)): result for result in results}
        steps = [r for r in results if not (r.planned and r.planned.reference)]
        names = dict.fromkeys(r.params["name"] for r in steps if "name" in r.params)
        before = {later: earlier for earlier, later in pairwise(names)}
        plan = self.run.plan
        baselines = _Baselines(experiment.baseline, results)
        other_targets = {t: plan.baselines_of(t) for t in {result.target for result in results}}
        for result in results:
            if not plan.compares_revisions:
                baseline = baselines.of(result)
                yield result, baseline, "baseline"
                if experiment.chain and (name := result.params.get("name")) in before:
                    step = index.get((result.target, _key(result.params | {"name": before[name]})))
                    yield result, None if step is baseline else step, "step"
            for target, kind in other_targets[result.target]:
                yield result, index.get((target, _key(result.params))), kind
        for control in self._controls.get(experiment.name, []):
            yield control, index.get((control.target, _key(control.params))), "control"
