"""Gives each claim in a run's plan its verdict."""

from collections.abc import Iterable
from dataclasses import dataclass

from bytelab_analysis.claims import observations, rules, timings
from bytelab_analysis.claims.definitions import Claim, Source, parse_definition
from bytelab_analysis.claims.evidence import ClaimVerdict, Evidence, Finding, Missing
from bytelab_analysis.rundir import PLAN
from bytelab_analysis.summary import Summary

__all__ = ["ClaimVerdict", "Judgement", "Source", "judge_claims"]

# A claim needs all of its rules: one that fails refutes it, whatever else is unknown.
_PRECEDENCE: tuple[ClaimVerdict, ...] = (
    "contradicted",
    "not-measured",
    "inconclusive",
    "reproduced",
)
_MOST_FIGURES = 3


@dataclass(frozen=True)
class Judgement:
    id: str
    statement: str
    source: Source
    published: str  # the author's figure; empty if none was given
    hardware: str  # what the author measured on
    verdict: ClaimVerdict
    measured: str  # this run's figures, the deciding ones first; empty if there are none
    reason: str  # the rule that decided, or what the machine or the run lacks
    evidence: tuple[str, ...]  # names of experiments in the run


def judge_claims(summary: Summary) -> list[Judgement]:
    """One judgement for each claim that the run's plan holds, in the plan's order."""
    run, evidence = summary.run, Evidence(summary)
    claims = [parse_definition(definition, run.path / PLAN) for definition in run.plan.claims]
    return [_judge(claim, source, evidence, summary) for claim, source in claims]


def _judge(claim: Claim, source: Source, evidence: Evidence, summary: Summary) -> Judgement:
    cases = [(rule, cells) for rule in claim.all_rules for cells in rule.cases()]
    named = [cell for _, cells in cases for cell in cells]
    unbooted = {cell.kernel for cell in named} - {"", *summary.run.plan.targets}
    findings = [
        _lacking_kernels(named)
        if any(cell.kernel in unbooted for cell in cells)
        else _apply(rule, cells, evidence)
        for rule, cells in cases
    ]
    findings.sort(key=lambda finding: _PRECEDENCE.index(finding.verdict))
    verdict = findings[0].verdict
    experiments = dict.fromkeys(cell.experiment for cell in named)
    return Judgement(
        id=claim.id,
        statement=claim.statement,
        source=source,
        published=claim.published,
        hardware=source.hardware,
        verdict=verdict,
        measured=_some(finding.measured for finding in findings),
        reason=_some(finding.reason for finding in findings if finding.verdict == verdict),
        evidence=tuple(name for name in experiments if name in summary.experiments),
    )


def _lacking_kernels(cells: list[rules.Reference]) -> Finding:
    options = " ".join(dict.fromkeys(f"--kernel {cell.kernel}" for cell in cells if cell.kernel))
    return Finding("not-measured", "", f"the run lacks the kernels to compare; use {options}")


def _apply(rule: rules.Rule, cells: list[rules.Reference], evidence: Evidence) -> Finding:
    try:
        match rule:
            case rules.Faster() | rules.NoFaster() | rules.Same():
                return timings.judge_pair(rule, cells, evidence)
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
        return Finding("not-measured", "", str(lack))
    raise TypeError(f"no judge for {type(rule).__name__}")


def _some(texts: Iterable[str]) -> str:
    distinct = [text for text in dict.fromkeys(texts) if text]
    more = len(distinct) - _MOST_FIGURES
    return "; ".join(distinct[:_MOST_FIGURES]) + (f"; and {more} more" if more > 0 else "")
