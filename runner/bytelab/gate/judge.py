"""Reads a gate's outcomes off the run's comparisons, and says which of those need more rounds.

The gate asks one thing of a cell: is it beyond the margin on the slow side? Whether a cell that is
not has also become faster is worth no time.
"""

import statistics
from collections.abc import Iterator
from dataclasses import replace

from bytelab.sampling import more_rounds
from bytelab_analysis.figures import how_far
from bytelab_analysis.model import Plan, Sample, Trial
from bytelab_analysis.questions import Question, question_of
from bytelab_analysis.revisions.gate import CellOutcome, Outcome
from bytelab_analysis.summary import Comparison, Result, Summary, paired_ratios, why_no_verdict


def next_trials(plan: Plan, samples: list[Sample]) -> list[Trial]:
    return more_rounds(plan, samples, _open_questions)


def _open_questions(summary: Summary) -> Iterator[Question]:
    for comparison in summary.comparisons:
        if _outcome(comparison) == "unconfirmed" and (question := question_of(comparison)):
            yield replace(question, thresholds=[min(question.thresholds)])


def judge(summary: Summary) -> list[CellOutcome]:
    """Of a run with two targets: the second against the first."""
    compared = {(c.candidate.experiment, c.candidate.name): c for c in summary.comparisons}
    sides: dict[tuple[str, str], list[Result]] = {}
    for result in summary.results:
        sides.setdefault((result.experiment, result.name), []).append(result)
    outcomes = []
    for key, results in sides.items():
        metric, planned = summary.metric(results[0]), results[0].planned
        name = "speed" if metric.is_speed else metric.name
        cell = CellOutcome(*key, planned.id if planned else "", "not compared", metric=name)
        reasons = "; ".join(f"{r.target} {r.status}: {r.reasons[0]}" for r in results if r.reasons)
        if not (comparison := compared.get(key)):
            reason = reasons or f"the two builds do not both report its {metric.label}"
        elif not (
            reason := why_no_verdict(comparison.candidate, comparison.baseline, comparison.metric)
        ):
            cell = replace(cell, outcome=_outcome(comparison), ratio=comparison.ratio)
            progress = comparison.note or how_far(comparison)
            reason = reasons or (progress if cell.outcome == "unconfirmed" else "")
        outcomes.append(replace(cell, reason=reason))
    return outcomes


def _outcome(comparison: Comparison) -> Outcome:
    if comparison.verdict == "slower":
        return "slower"
    edge, low = 1 / (1 + comparison.rule.margin), comparison.ratio.low
    if low is None or low < edge:
        return "unconfirmed"
    ratios = paired_ratios(comparison.candidate, comparison.baseline, comparison.metric)
    return "cleared" if statistics.median(ratios[: comparison.rule.fewest]) < edge else "passed"
