"""The decision table in words."""

from collections.abc import Iterator
from dataclasses import dataclass

from bytelab_analysis.transports.decisions import Decision, DecisionTable
from bytelab_analysis.transports.ways import catch_of, way_name
from bytelab_analysis.wording.figures import format_result
from bytelab_analysis.wording.ratios import (
    ratio_and_verdict,
    ratio_of,
)

TITLE = "Which way to move bytes"
HEADERS = ("for", "best way", "against the plain way", "its catch")


@dataclass(frozen=True)
class Row:
    need: str
    setting: str
    best: str
    figure: str  # of the first way in `best`, as `lead` and `catch` are
    lead: str
    plain: str
    catch: str


def _too_few(decision: Decision) -> str:
    """Why no two of a decision's ways could be told apart, whatever their speeds; else empty."""
    reasons = [rival.note for rival in decision.rivals]
    return reasons[0] if reasons and all(reasons) else ""


def _lead(decision: Decision) -> tuple[str, str]:
    if not decision.plain:
        return "the plain way was not measured", ""
    if decision.plain is decision.best[0]:
        return "it is the plain way", ""
    figure, _ = format_result(decision.plain, decision.need.metric)
    plain = f"{figure} by {way_name(decision.plain)}"
    if not decision.lead:
        return "they share no round", plain
    return ratio_and_verdict(decision.lead), plain


def row_of(decision: Decision) -> Row:
    need, leader = decision.need, decision.best[0]
    best = " or ".join(map(way_name, decision.best))
    if _too_few(decision):
        best = f"undecided; {way_name(leader)} is ahead so far"
    costs = [
        f"{cost.metric.label} is {ratio_of(cost) or 'above'} the plain way's"
        for cost in decision.costs
    ]
    catch = "; ".join(filter(None, [catch_of(leader), *costs]))
    figure, _ = format_result(leader, need.metric)
    return Row(need.name, need.setting, best, figure, *_lead(decision), catch)


def notes(table: DecisionTable) -> Iterator[str]:
    decided = [decision for decision in table.decisions if not _too_few(decision)]
    if any(len(decision.best) > 1 for decision in decided):
        yield "Ways joined by 'or' could not be told apart; the figures and catch are the first's."
    for reason in dict.fromkeys(filter(None, map(_too_few, table.decisions))):
        yield f"Undecided: {reason}."
    absent = dict.fromkeys(name for decision in table.decisions for name in decision.unmeasured)
    if absent:
        yield f"Skipped or failed, and so not in the race: {', '.join(absent)}."
