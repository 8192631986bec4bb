"""Reads a gate's outcomes off the run's comparisons, and says which of those need more rounds."""

import statistics
from collections import defaultdict
from dataclasses import replace

from bytelab.run.sampling import gross_rounds, more_rounds, open_regressions
from bytelab_analysis.decisions.regressions import can_be_judged, standing
from bytelab_analysis.model import BENCHMARK, Plan, Sample, Trial
from bytelab_analysis.results.counters import missing_counts
from bytelab_analysis.results.doubts import BLIND
from bytelab_analysis.results.metrics import SPEED
from bytelab_analysis.revisions.gate import CellOutcome, Outcome, with_gain
from bytelab_analysis.summary import Comparison, Result, Summary, paired_ratios
from bytelab_analysis.throttled import THROTTLED, lost_to_quota
from bytelab_analysis.wording.figures import format_result, how_far
from bytelab_analysis.wording.floors import why_no_ratio


def next_trials(plan: Plan, samples: list[Sample]) -> list[Trial]:
    return more_rounds(plan, samples, open_regressions) or gross_rounds(plan, samples)


def judge(summary: Summary) -> list[CellOutcome]:
    """Each cell's outcome in a run with two targets: the second against the first."""
    base, head = summary.run.plan.targets
    compared = {(c.candidate.experiment, c.candidate.name): c for c in summary.comparisons}
    named: dict[tuple[str, str], list[Result]] = defaultdict(list)
    planned: dict[tuple[str, str], list[Result]] = defaultdict(list)  # a sweep's points together
    for result in summary.results:
        named[result.experiment, result.name].append(result)
        planned[_planned_id(result), result.target].append(result)
    outcomes = []
    for key, results in named.items():
        comparison, cell_id = compared.get(key), _planned_id(results[0])
        metric = comparison.metric if comparison else summary.metric(results[0])
        name = "speed" if metric.is_speed else metric.name
        cell = CellOutcome(*key, cell_id, "not compared", metric=name)
        reasons = _reasons(results)
        if broke(planned[cell_id, base], planned[cell_id, head]):
            if any(result.target == head and _has_failed(result) for result in results):
                outcomes.append(replace(cell, outcome="failed", reason=reasons))
            continue  # the other points of a sweep that failed as a whole
        sides = {result.target: result for result in results}
        if comparison and can_be_judged(comparison):
            cell = with_gain(_judged(cell, comparison), comparison.rule.margin)
        elif comparison:
            cell = replace(cell, reason=comparison.note)
        elif len(sides) == 1 and _is_one_sided(
            results[0], planned[cell_id, base], planned[cell_id, head]
        ):
            cell = replace(cell, outcome="new" if head in sides else "gone")
        else:
            unreported = f"the two builds do not both report its {metric.label}"
            lost = base in sides and bool(sides[base].values(SPEED if metric.is_speed else metric))
            cell = replace(cell, reason=unreported, unsafe=lost)
        is_open = cell.outcome in ("not compared", "unconfirmed") and len(sides) == 2
        if is_open and (doubt := missing_counts(sides[head], sides[base], metric)):
            cell = replace(cell, outcome="doubted", reason=str(doubt), doubts=[doubt.name])
            cell = replace(cell, unsafe=True)
        fails_on_head = head in sides and sides[head].status in ("failed", "timeout")
        reason = cell.reason if cell.doubts else reasons or cell.reason
        if not comparison and any(lost_to_quota(result.samples) for result in results):
            cell = replace(cell, outcome="doubted", doubts=[THROTTLED], unsafe=True)
        outcomes.append(replace(cell, reason=reason, unsafe=cell.unsafe or fails_on_head))
    return outcomes


def _reasons(results: list[Result]) -> str:
    said = {r.target: f"{r.status}: {r.reasons[0]}" for r in results if r.reasons}
    if len(said) > 1 and len(set(said.values())) == 1 and results[0].status == "skipped":
        return f"both sides {said[results[0].target]}"
    return "; ".join(f"{target} {reason}" for target, reason in said.items())


def broke(before: list[Result], after: list[Result]) -> bool:
    """Whether a cell that always ran under one revision failed under the other."""
    ran = any(result.ok for result in before) and not any(map(_has_failed, before))
    return ran and any(map(_has_failed, after))


def _is_one_sided(result: Result, before: list[Result], after: list[Result]) -> bool:
    """Whether a result that one side lacks is a benchmark of a suite that ran well on both."""
    ran = all(any(each.ok for each in side) for side in (before, after))
    planned = result.planned.params if result.planned else result.params
    return ran and bool(result.ok) and BENCHMARK in result.params.keys() - planned.keys()


def _has_failed(result: Result) -> bool:
    """A program that is missing is a skip elsewhere, but here the revision failed to make it."""
    missing = not result.ok and any(" was not found; " in reason for reason in result.reasons)
    return missing or result.status in ("failed", "timeout")


def _planned_id(result: Result) -> str:
    return result.planned.id if result.planned else ""


def _judged(cell: CellOutcome, comparison: Comparison) -> CellOutcome:
    found, reason = standing(comparison), how_far(comparison)
    doubts = [doubt.name for doubt in comparison.doubts]
    outcome: Outcome = "unconfirmed"
    if found == "unexercised":
        outcome, reason = "not exercised", comparison.doubts[0].sentence
    elif doubts == [BLIND]:  # its remedy is one command for all such cells
        outcome, reason = "doubted", comparison.doubts[0].sentence
    elif found == "passed":
        outcome, reason = _kind_of_pass(comparison), ""
    elif found == "slower" or found == "doubted":
        outcome = found
    if found == "open" and not reason:
        reason = "too few runs to have met a rare stall"
    if floored := why_no_ratio(comparison):
        metric, sides = comparison.metric, (comparison.baseline, comparison.candidate)
        base, head = (format_result(side, metric)[0] for side in sides)
        reason = "; ".join(filter(None, [f"{metric.label} went from {base} to {head}", reason]))
    return replace(
        cell,
        outcome=outcome,
        ratio=None if floored else comparison.ratio,
        reason=reason,
        doubts=doubts,
        unsafe=found in ("doubted", "suspect"),
    )


def _kind_of_pass(comparison: Comparison) -> Outcome:
    ratios = paired_ratios(comparison.candidate, comparison.baseline, comparison.metric)
    at_first = statistics.median(ratios[: comparison.rule.fewest])
    return "cleared" if at_first < 1 / (1 + comparison.rule.margin) else "passed"
