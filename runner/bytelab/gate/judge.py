"""Decides which cells got slower: a cheap screening, then fresh pairs for the suspects alone.

The suspects are tested at a few fixed points, so that a clear case ends early and a noisy one gets
more pairs. The chance of any false alarm is shared out over those points, and at each of them over
the suspects by Holm's correction. Screening only chooses what to test, so it adds none.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Literal

from bytelab.gate.schedule import BASE, HEAD, SIDES, pairs
from bytelab_analysis import stats
from bytelab_analysis.model import Plan, Sample, Trial
from bytelab_analysis.rundir import Run
from bytelab_analysis.summary import Result, Summary, paired_ratios

SCREENING_ROUNDS = 6
LOOKS = (12, 24, 48)  # the rounds of fresh pairs after which the suspects are tested

Outcome = Literal["slower", "unconfirmed", "cleared", "not compared", "passed"]
_Key = tuple[str, str]
_Sides = dict[str, Result]


@dataclass(frozen=True)
class Finding:
    experiment: str
    cell: str
    planned: str  # Cell.id, which the points of a sweep share
    outcome: Outcome
    ratio: stats.Estimate | None = None  # head's speed over base's
    reason: str = ""


def judge(plan: Plan, samples: Sequence[Sample], margin: float) -> list[Finding]:
    screened = _sides(plan, [replace(s, screen=False) for s in samples if s.screen])
    findings = {key: _screen(sides, margin) for key, sides in screened.items()}
    suspects = [key for key, finding in findings.items() if finding.outcome == "unconfirmed"]
    measured = max((s.round + 1 for s in samples if not s.screen), default=0)
    for look in (look for look in LOOKS if look <= measured):
        fresh = _sides(plan, [s for s in samples if not s.screen and s.round < look])
        ratios = [_ratios(fresh.get(key, {})) for key in suspects]
        p_values = [stats.sign_test([1 / ratio for ratio in r], 1 + margin) for r in ratios]
        confirmed = stats.holm(p_values, stats.ALPHA / len(LOOKS))
        for key, seen, slower in zip(suspects, ratios, confirmed, strict=True):
            if findings[key].outcome != "unconfirmed":
                continue
            if not seen:
                findings[key] = _not_compared(findings[key], fresh.get(key, {}))
                continue
            doubt: Outcome = "unconfirmed" if _suspicious(seen, margin) else "cleared"
            findings[key] = replace(
                findings[key],
                outcome="slower" if slower else doubt,
                ratio=stats.ratio_interval(seen),
            )
    return list(findings.values())


def next_trials(plan: Plan, samples: Sequence[Sample], margin: float) -> list[Trial]:
    """The pairs up to the next look, for the cells that are still in doubt."""
    done = max((trial.round + 1 for trial in plan.trials if not trial.screen), default=0)
    until = next((look for look in LOOKS if look > done), done)
    doubtful = {f.planned for f in judge(plan, samples, margin) if f.outcome == "unconfirmed"}
    return list(pairs(plan.seed, sorted(doubtful), range(done, until)))


def _sides(plan: Plan, samples: list[Sample]) -> dict[_Key, _Sides]:
    cells: dict[_Key, _Sides] = {}
    for result in Summary(Run(Path(), {}, plan, samples)).results:
        cells.setdefault((result.experiment, result.name), {})[result.target] = result
    return cells


def _ratios(sides: _Sides) -> list[float]:
    if len(sides) < len(SIDES) or bool(sides[HEAD].throughput) != bool(sides[BASE].throughput):
        return []
    return paired_ratios(sides[HEAD], sides[BASE])


def _suspicious(ratios: list[float], margin: float) -> bool:
    """At least half of the pairs are slower by more than the margin."""
    return 2 * sum(1 / ratio > 1 + margin for ratio in ratios) >= len(ratios)


def _screen(sides: _Sides, margin: float) -> Finding:
    result = next(iter(sides.values()))
    assert result.planned
    finding = Finding(result.experiment, result.name, result.planned.id, "passed")
    if not (ratios := _ratios(sides)):
        return _not_compared(finding, sides)
    outcome: Outcome = "unconfirmed" if _suspicious(ratios, margin) else "passed"
    return replace(finding, outcome=outcome, ratio=stats.ratio_interval(ratios))


def _not_compared(finding: Finding, sides: _Sides) -> Finding:
    reasons = [f"{side} {r.status}: {r.reasons[0]}" for side, r in sides.items() if r.reasons]
    reason = "; ".join(reasons) or "the two builds do not report the same thing"
    return replace(finding, outcome="not compared", ratio=None, reason=reason)
