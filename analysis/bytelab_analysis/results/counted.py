"""Judges a counted cell on two targets: which count speaks for it, and when none can."""

from collections.abc import Collection, Mapping

from bytelab_analysis.results.doubts import BLIND, NOT_EXERCISED, Doubt
from bytelab_analysis.results.metrics import (
    BULK_BYTES,
    HIDDEN_COUNTS,
    Metric,
    from_and_to,
)
from bytelab_analysis.results.result import Result
from bytelab_analysis.results.weights import Move

Moves = Mapping[Metric, Move]  # for the instructions, the bulk bytes and each hidden count
_PLACES_NAMED = 2
_SMALLEST_PLACE = 0.2  # of the largest place's change
_PAGE, _RARELY = 4096, 100  # once in so many operations, or pages where a cell moves bytes


def headline(moves: Moves, margin: float) -> Metric:
    """Bulk bytes where their change outweighs that of the instructions, and else instructions."""
    bulk = moves[BULK_BYTES]
    instructions = moves[bulk.instructions]
    # A likely change in bulk bytes must not pass as `same`, but displaces no confirmed change.
    is_likely = bulk.size > margin * min(bulk.before, bulk.after) and bulk.verdict != "same"
    has_moved = bulk.confirmed or (is_likely and not instructions.confirmed)
    leads = has_moved and bulk.is_material and bulk.worth > instructions.worth
    return BULK_BYTES if leads else instructions.metric


def blind(moves: Moves, metric: Metric, rivals: Collection[Metric], remedy: str) -> Doubt | None:
    """The doubt that one of `rivals` changed, while `metric` did not or went the other way."""
    lead = moves[metric]
    changed = [moves[rival] for rival in rivals if rival != metric]
    changed = [move for move in changed if move.confirmed and move.is_material]
    if lead.confirmed:
        against = [m for m in changed if m.opposes(lead) and not lead.clearly_outweighs(m)]
        meanwhile = f"went the other way, {_amounts(lead)}"
    else:
        against = [move for move in changed if move.metric in HIDDEN_COUNTS]
        meanwhile = "stayed within the margin" if lead.verdict == "same" else "did not clearly move"
    if not against:
        return None
    told = ", and ".join(map(_told, sorted(against, key=lambda move: -move.worth)))
    return Doubt(BLIND, f"{told}, while {metric.label} {meanwhile}", remedy)


def _amounts(move: Move) -> str:
    unit = move.metric.unit_of(move.candidate.ok[0])
    return from_and_to(move.before, move.after, unit)


def _told(move: Move) -> str:
    """`barriers rose from 0 to 2.00 per op (_copy_from_user)`"""
    sign = 1 if move.after > move.before else -1
    old, new = (side.places.get(move.metric, {}) for side in (move.baseline, move.candidate))
    gains = {
        place: sign * (new.get(place, 0) - old.get(place, 0)) for place in sorted({*old, *new})
    }
    ranked = sorted((p for p in gains if gains[p] > 0), key=lambda place: -gains[place])
    places = [p for p in ranked[:_PLACES_NAMED] if gains[p] >= _SMALLEST_PLACE * gains[ranked[0]]]
    where = f" ({', '.join(places)})" if places else ""
    return f"{move.metric.label} {'rose' if sign > 0 else 'fell'} {_amounts(move)}{where}"


def _only_in_passing(result: Result, times: int) -> Doubt | None:
    """A whole process is counted with its start and its exit, which are not what it measures."""
    sample = result.ok[0]
    operations = sample.bytes // _PAGE or sample.ops
    if result.facts.get("counted") != "whole processes" or times * _RARELY > operations:
        return None
    sentence = "the changed code ran so seldom that it is no part of the measured work"
    return Doubt(NOT_EXERCISED, sentence, "measure a workload that repeats it")


def not_exercised(
    candidate: Result, baseline: Result, changed: Collection[str] | None
) -> Doubt | None:
    """The doubt that no changed code ran. The base may also report on other kernels' patches."""
    if candidate.reached is None or baseline.reached is None:
        return None
    sides = (*candidate.reached.items(), *baseline.reached.items())
    if most := max((n for name, n in sides if changed is None or name in changed), default=0):
        return _only_in_passing(candidate, most)
    if changed is not None and not changed:
        remedy = "check that the patch is in this kernel's configuration"
        return Doubt(NOT_EXERCISED, "no function differs between the kernels", remedy)
    remedy = "measure a workload that reaches it"
    return Doubt(NOT_EXERCISED, "none of the code that the patch changed ran", remedy)
