"""For each need, the best way and those that cannot be told from it."""

import statistics
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from bytelab_analysis.decisions.questions import Question, question_of
from bytelab_analysis.results.metrics import METRICS, Metric
from bytelab_analysis.summary import Comparison, Result, Summary, compare
from bytelab_analysis.transports.needs import Need, needs
from bytelab_analysis.transports.ways import way_name

_SIDE_EFFECTS = [METRICS[name] for name in ("throughput", "cpu_ns_per_byte", "latency_p99_ns")]
_WEIGHT = 2  # of a question of the table, beside that of a row of an experiment


@dataclass(frozen=True)
class Decision:
    need: Need
    best: list[Result]  # the leader, then every way that it is not shown to beat
    rivals: list[Comparison]  # the leader against each other way
    plain: Result | None
    lead: Comparison | None  # the leader against the plain way, unless it is that
    costs: list[Comparison]  # the other metrics in which the leader is worse than the plain way
    unmeasured: list[str]  # ways that were skipped, or failed


@dataclass(frozen=True)
class DecisionTable:
    target: str
    decisions: list[Decision]


def decide(summary: Summary) -> list[DecisionTable]:
    """A table for each host or kernel that was really timed. Emulation and counts give none."""
    plan = summary.run.plan
    tables = (
        DecisionTable(target, [*filter(None, map(_decision, needs(summary, target)))])
        for target in plan.targets
        if not plan.kind_of(target).own_tree
    )
    return [table for table in tables if table.decisions]


def open_decisions(summary: Summary) -> Iterator[Question]:
    """The comparisons that more rounds would have to settle for the table to be sharper."""
    for table in decide(summary):
        for decision in table.decisions:
            for comparison in decision.rivals:
                if question := question_of(comparison, _WEIGHT):
                    yield question


def _was_timed(result: Result, metric: Metric) -> bool:
    healthy = result.status == "ok" and result.mode.real_time
    return healthy and bool(result.values(metric))


def _best_of_each_way(results: Sequence[Result], metric: Metric) -> list[Result]:
    """Best first. Cells get different rounds, so they are ranked on those that all of them had."""
    values = [result.values(metric) for result in results]
    shared = set.intersection(*(set(by_round) for by_round in values))
    medians = [statistics.median(by[n] for n in shared or by) for by in values]
    order = sorted(range(len(results)), key=medians.__getitem__, reverse=metric.better == "higher")
    ways: dict[str, Result] = {}
    for index in order:
        ways.setdefault(way_name(results[index], settings=False), results[index])
    return list(ways.values())


def _leader(ranked: Sequence[Result], metric: Metric) -> Result:
    """Paired rounds outrank medians, since the machine drifts from one round to the next."""
    leader = ranked[0]
    for challenger in ranked[1:]:
        comparison = compare(challenger, leader, metric=metric)
        if comparison and comparison.ratio.median > 1:
            leader = challenger
    return leader


def _decision(need: Need) -> Decision | None:
    metric = need.metric
    timed = [result for result in need.cells if _was_timed(result, metric)]
    ranked = _best_of_each_way(timed, metric) if timed else []
    if len(ranked) < 2:
        return None
    leader, plain = _leader(ranked, metric), need.plain_among(timed)
    others = [result for result in ranked if result is not leader]
    rivals = [c for other in others if (c := compare(leader, other, metric=metric))]
    beaten = {id(rival.baseline) for rival in rivals if rival.verdict == "faster"}
    lead = compare(leader, plain, metric=metric) if plain and plain is not leader else None
    side_effects = [lead.by(other) for other in _SIDE_EFFECTS if other != metric] if lead else []
    names = (way_name(result, settings=False) for result in need.cells if result.status != "ok")
    measured = {way_name(result, settings=False) for result in ranked}
    return Decision(
        need,
        best=[leader, *(other for other in others if id(other) not in beaten)],
        rivals=rivals,
        plain=plain,
        lead=lead,
        costs=[effect for effect in side_effects if effect and effect.verdict == "slower"],
        unmeasured=[name for name in dict.fromkeys(names) if name not in measured],
    )
