"""Gives each claim in a run's plan its verdict."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace

from bytelab_analysis.claims import observations, rules, timings
from bytelab_analysis.claims.definitions import Citation, Claim, parse_definition
from bytelab_analysis.claims.evidence import ClaimVerdict, Evidence, Missing, Ruling, Size
from bytelab_analysis.decisions.questions import Question
from bytelab_analysis.rundir import PLAN
from bytelab_analysis.summary import Summary

__all__ = ["Citation", "ClaimVerdict", "Judgement", "judge_claims", "open_claims"]

# A claim needs all of its rules: one that fails refutes it, whatever else is unknown.
_PRECEDENCE: tuple[ClaimVerdict, ...] = (
    "contradicted",
    "not-measured",
    "inconclusive",
    "reproduced",
)
_SIZES: tuple[Size, ...] = ("smaller", "larger", "unclear", "agrees", "")  # the first one stands
_MOST_FIGURES = 3


@dataclass(frozen=True)
class Judgement:
    id: str
    statement: str
    source: Citation
    published: str  # the author's figure; empty if none was given
    hardware: str  # what the author measured on
    verdict: ClaimVerdict
    measured: str  # this run's figures, the deciding ones first; empty if there are none
    reason: str  # the rule that decided, or what the machine or the run lacks
    evidence: tuple[str, ...]  # names of experiments in the run
    size: Size = ""  # of a reproduced effect, beside the published one

    @property
    def label(self) -> str:
        """The verdict, with the size where that is not the published one."""
        remarks = {
            "smaller": ", but smaller",
            "larger": ", but larger",
            "unclear": ", size unclear",
        }
        return self.verdict + remarks.get(self.size, "")


def judge_claims(summary: Summary) -> list[Judgement]:
    """One judgement for each claim that the run's plan holds, in the plan's order."""
    evidence = Evidence(summary)
    return [_judge(claim, source, evidence, summary) for claim, source in _claims(summary)]


def open_claims(summary: Summary) -> Iterator[Question]:
    """What more rounds could still tell about the claims that are not yet refuted."""
    evidence = Evidence(summary)
    for claim, _ in _claims(summary):
        timed = (*claim.faster, *claim.no_faster, *claim.same, *claim.same_ratio, *claim.fact)
        rulings = [ruling for _, ruling in _rulings(claim, timed, evidence)]
        if all(ruling.verdict != "contradicted" for ruling in rulings):
            for ruling in rulings:
                if ruling.question and (
                    ruling.verdict == "inconclusive" or ruling.size == "unclear"
                ):
                    yield ruling.question


def _claims(summary: Summary) -> list[tuple[Claim, Citation]]:
    return [parse_definition(each, summary.run.path / PLAN) for each in summary.run.plan.claims]


def _rulings(
    claim: Claim, chosen: Iterable[rules.Rule], evidence: Evidence
) -> Iterator[tuple[rules.Rule, Ruling]]:
    for rule in chosen:
        for cells in rule.cases():
            if all(evidence.target(cell) for cell in cells):
                yield rule, _apply(rule, cells, evidence, claim.sized)
            else:
                yield rule, Ruling("not-measured", "", evidence.options_for(_named(claim)))


def _named(claim: Claim) -> list[rules.Reference]:
    return [cell for rule in claim.all_rules for cells in rule.cases() for cell in cells]


def _deciding(cases: list[tuple[rules.Rule, Ruling]]) -> list[Ruling]:
    """The rulings that the verdict rests on. Nothing follows from a premise that is not shown."""
    cases = [(rule, _explained(rule, ruling)) for rule, ruling in cases]
    doubted = [each for rule, each in cases if rule.premise and each.verdict != "reproduced"]
    causes = [each for rule, each in cases if rule.because and each.verdict == "contradicted"]
    rulings = doubted or causes or [each for rule, each in cases if not rule.premise]
    verdict = min((ruling.verdict for ruling in rulings), key=_PRECEDENCE.index)
    return [ruling for ruling in rulings if ruling.verdict == verdict]


def _explained(rule: rules.Rule, ruling: Ruling) -> Ruling:
    if rule.premise and ruling.verdict == "inconclusive":
        return replace(ruling, reason=f"its premise is in doubt: {ruling.reason}")
    if ruling.verdict != "contradicted":
        return ruling
    reason = rule.because or ruling.reason
    if rule.premise:
        return replace(ruling, verdict="not-measured", reason=f"its premise is absent: {reason}")
    return replace(ruling, reason=reason)


def _judge(claim: Claim, source: Citation, evidence: Evidence, summary: Summary) -> Judgement:
    cases = list(_rulings(claim, claim.all_rules, evidence))
    deciding = _deciding(cases)
    others = sorted((each for _, each in cases), key=lambda each: _PRECEDENCE.index(each.verdict))
    experiments = dict.fromkeys(cell.experiment for cell in _named(claim))
    return Judgement(
        id=claim.id,
        statement=claim.statement,
        source=source,
        published=claim.published,
        hardware=source.hardware,
        verdict=deciding[0].verdict,
        measured=_some(ruling.measured for ruling in (*deciding, *others)),
        reason=_some(ruling.reason for ruling in deciding),
        evidence=tuple(name for name in experiments if name in summary.experiments),
        size=min((ruling.size for ruling in deciding), key=_SIZES.index),
    )


def _apply(
    rule: rules.Rule, cells: list[rules.Reference], evidence: Evidence, sized: bool
) -> Ruling:
    try:
        match rule:
            case rules.Faster(work=True) if evidence.result(cells[0]).mode.counted:
                return observations.judge_work(rule, cells, evidence)
            case rules.Faster() | rules.NoFaster() | rules.Same():
                return timings.judge_pair(rule, cells, evidence, sized)
            case rules.SameRatio():
                return timings.judge_same_ratio(rule, cells, evidence)
            case rules.Counter():
                return observations.judge_counter(rule, cells, evidence)
            case rules.Share():
                return observations.judge_share(rule, cells[0], evidence)
            case rules.Fact():
                return observations.judge_fact(rule, cells[0], evidence)
            case rules.Instruction():
                return observations.judge_instruction(rule, cells[0], evidence)
    except Missing as lack:
        return Ruling("not-measured", "", str(lack))
    raise TypeError(f"no judge for {type(rule).__name__}")


def _some(texts: Iterable[str]) -> str:
    distinct = [text for text in dict.fromkeys(texts) if text]
    more = len(distinct) - _MOST_FIGURES
    return "; ".join(distinct[:_MOST_FIGURES]) + (f"; and {more} more" if more > 0 else "")
