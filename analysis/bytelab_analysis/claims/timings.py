"""Rules about speeds. Each judges the 95% interval of a ratio that is paired by round."""

import math
from dataclasses import replace

from bytelab_analysis.claims import rules
from bytelab_analysis.claims.evidence import Evidence, Missing, Ruling, Size, decide
from bytelab_analysis.claims.rules import Reference
from bytelab_analysis.decisions.questions import Question
from bytelab_analysis.stats import Estimate
from bytelab_analysis.summary import ratios_by_round
from bytelab_analysis.units import format_number
from bytelab_analysis.wording.figures import format_result
from bytelab_analysis.wording.ratios import (
    spell_ratio,
)

_ALWAYS_SIZEABLE = 1.5  # a gain that would count, however large the published one
_SIZE_WITHIN = 2  # a gain agrees with the published one from half of it to twice it
_WEIGHT = 10  # of a claim's answer, beside that of a row in a table


def judge_pair(
    rule: rules.Faster | rules.NoFaster | rules.Same,
    cells: list[Reference],
    evidence: Evidence,
    sized: bool,
) -> Ruling:
    question = _question(evidence, cells, list(_ratios(evidence, *cells).values()))
    ratio = question.rule.ratio(question.ratios)
    figures = [format_result(result, evidence.metric(cells[0]))[0] for result in question.results]
    measured = f"{_versus(cells[0], cells[1])}: {spell_ratio(ratio)}, {' against '.join(figures)}"
    if isinstance(rule, rules.Same):
        return _within(ratio, rule.within, measured, question)
    question = replace(question, thresholds=[rule.by])
    if ratio.low is None or ratio.high is None:
        return Ruling("inconclusive", measured, question.rule.too_few, question=question)
    if isinstance(rule, rules.NoFaster):
        verdict = decide(ratio.high <= rule.by, ratio.low > rule.by)
        side = {"reproduced": "stays under", "contradicted": "lies above"}.get(verdict, "spans")
        reason = f"the interval {side} the {rule.by:g}x allowed"
        return Ruling(verdict, measured, reason, question=question)

    # A noisy machine can seldom show that a gain is under 5%. It can show that there is no sign
    # of one, and that anything near the published size is ruled out.
    sizeable = min(math.sqrt(rule.published), _ALWAYS_SIZEABLE)
    if ratio.median <= rule.by <= ratio.high < sizeable:
        reason = (
            f"the median is under the {rule.by:g}x needed, and the interval rules out "
            f"{format_number(sizeable)}x, let alone the published {rule.published:g}x"
        )
        return Ruling("contradicted", measured, reason)
    verdict = decide(ratio.low > rule.by, ratio.high < rule.by)
    side = {"reproduced": "lies above", "contradicted": "lies below"}.get(verdict, "spans")
    reason = f"the interval {side} the {rule.by:g}x needed"
    if not (sized and verdict == "reproduced" and rule.published > 1):
        return Ruling(verdict, measured, reason, question=question)
    band = [1 + (rule.published - 1) * share for share in (1 / _SIZE_WITHIN, _SIZE_WITHIN)]
    size, words = _size(ratio.low, ratio.high, *band)
    reason += f", and the gain is {words} the published {rule.published:g}x"
    return Ruling(verdict, measured, reason, size, replace(question, thresholds=band, weight=1))


def _size(low: float, high: float, least: float, most: float) -> tuple[Size, str]:
    if high < least:
        return "smaller", "less than half of"
    if low > most:
        return "larger", "more than twice that of"
    if least <= low and high <= most:
        return "agrees", "within a factor of two of"
    return "unclear", "too uncertain to set beside"


def judge_same_ratio(rule: rules.SameRatio, cells: list[Reference], evidence: Evidence) -> Ruling:
    first, second = _ratios(evidence, *cells[:2]), _ratios(evidence, *cells[2:])
    changes = [first[number] / second[number] for number in first if number in second]
    question = _question(evidence, cells, changes)
    change = question.rule.ratio(changes)
    gains = [question.rule.ratio(list(each.values())).median for each in (first, second)]
    measured = (
        f"{_versus(cells[0], cells[2], shared=False)}: a gain of {format_number(gains[0])}x "
        f"against {format_number(gains[1])}x, which is {spell_ratio(change)}"
    )
    return _within(change, rule.within, measured, question)


def _ratios(evidence: Evidence, cell: Reference, than: Reference) -> dict[int, float]:
    ours, theirs = evidence.timing(cell), evidence.timing(than)
    if ours.accel != theirs.accel:
        raise Missing(f"{cell} ran as {ours.accel} and {than} as {theirs.accel}: never compared")
    return ratios_by_round(ours, theirs)


def _question(evidence: Evidence, cells: list[Reference], ratios: list[float]) -> Question:
    """Its thresholds are left for the rule to fill in."""
    if not ratios:
        raise Missing("the cells have no round in common; finish the run with `bytelab resume`")
    results = [evidence.timing(cell) for cell in cells]
    return Question(results, ratios, [], results[0].rule, _WEIGHT)


def _within(ratio: Estimate, factor: float, measured: str, question: Question) -> Ruling:
    low, high, question = ratio.low, ratio.high, replace(question, thresholds=[1 / factor, factor])
    if low is None or high is None:
        return Ruling("inconclusive", measured, question.rule.too_few, question=question)
    verdict = decide(low >= 1 / factor and high <= factor, low > factor or high < 1 / factor)
    side = {"reproduced": "inside", "contradicted": "outside"}.get(verdict, "partly outside")
    band = f"{format_number(1 / factor)}x to {format_number(factor)}x"
    reason = f"the interval lies {side} the {band} allowed"
    return Ruling(verdict, measured, reason, question=question)


def _versus(cell: Reference, than: Reference, shared: bool = True) -> str:
    """`mode=reuse over mode=write (pv)`: what differs, then what does not."""
    if cell.experiment != than.experiment:
        return f"{cell} over {than}"
    ours, theirs = ([*side.cell.split(","), side.kernel, side.environment] for side in (cell, than))
    common = [part for part in ours if part and part in theirs]
    sides = (", ".join(p for p in parts if p and p not in common) for parts in (ours, theirs))
    return " over ".join(sides) + (f" ({', '.join(common)})" if common and shared else "")
