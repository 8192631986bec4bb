"""Gives each claim in a run's plan its verdict."""

from dataclasses import dataclass
from typing import Literal

from bytelab_analysis.summary import Summary

ClaimVerdict = Literal["reproduced", "contradicted", "inconclusive", "not-measured"]


@dataclass(frozen=True)
class Source:
    author: str
    title: str


@dataclass(frozen=True)
class Judgement:
    id: str
    statement: str
    source: Source
    published: str  # the author's figure; empty if none was given
    hardware: str  # what the author measured on
    verdict: ClaimVerdict
    measured: str  # this run's figure, in words; empty if there is none
    reason: str  # the rule that decided, or what the machine or the run lacks
    evidence: tuple[str, ...]  # names of experiments in the run


def judge_claims(summary: Summary) -> list[Judgement]:
    """One judgement for each claim that the run's plan holds, in the plan's order."""
    return [
        Judgement(
            id=claim["id"],
            statement=claim["statement"],
            source=Source(claim["source"]["author"], claim["source"]["title"]),
            published=claim["published"],
            hardware=claim["source"]["hardware"],
            verdict="not-measured",
            measured="",
            reason="no rule was applied",
            evidence=(),
        )
        for claim in summary.run.plan.claims
    ]
