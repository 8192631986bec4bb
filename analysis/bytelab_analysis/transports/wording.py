"""The decision table in words, the same on a terminal and in a report."""

from collections.abc import Iterator
from dataclasses import dataclass

from bytelab_analysis.transports.decisions import Decision, DecisionTable
from bytelab_analysis.transports.ways import catch_of, way_name
from bytelab_analysis.wording.figures import format_comparison, format_ratio, format_result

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
    """Why no two of its ways could be told apart, whatever their speeds; else empty."""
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
    lead = decision.lead
    better = "faster" if lead.metric.is_speed else "lower"
    words = {
        "faster": better,
        "slower": "behind",
        "same": "the same",
        "inconclusive": "not settled",
    }
    return f"{format_ratio(lead.ratio)} {words[lead.verdict]}", plain


def row_of(decision: Decision) -> Row:
    need, leader = decision.need, decision.best[0]
    best = " or ".join(map(way_name, decision.best))
    if _too_few(decision):
        best = f"undecided; {way_name(leader)} is ahead so far"
    costs = [
        f"{cost.metric.label} is {format_comparison(cost)[0]} the plain way's"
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
