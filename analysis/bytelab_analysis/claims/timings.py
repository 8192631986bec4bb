"""Rules about speeds. Each judges the 95% interval of a ratio that is paired by round."""

import math

from bytelab_analysis import stats
from bytelab_analysis.claims import rules
from bytelab_analysis.claims.evidence import Evidence, Finding, Missing, decide
from bytelab_analysis.claims.rules import Reference
from bytelab_analysis.figures import format_ratio, format_result
from bytelab_analysis.stats import Estimate
from bytelab_analysis.units import format_number

_ALWAYS_SIZEABLE = 1.5  # a gain that would count, however large the published one


def judge_pair(
    rule: rules.Faster | rules.NoFaster | rules.Same, cells: list[Reference], evidence: Evidence
) -> Finding:
    ratio = _interval(list(_ratios(evidence, *cells).values()))
    figures = [format_result(evidence.timing(cell), evidence.metric(cells[0]))[0] for cell in cells]
    measured = f"{_versus(cells[0], cells[1])}: {format_ratio(ratio)}, {' against '.join(figures)}"
    if ratio.low is None or ratio.high is None:
        return Finding("inconclusive", measured, stats.TOO_FEW)
    if isinstance(rule, rules.Same):
        return _within(ratio.low, ratio.high, rule.within, measured)
    if isinstance(rule, rules.NoFaster):
        verdict = decide(ratio.high <= rule.by, ratio.low > rule.by)
        side = {"reproduced": "stays under", "contradicted": "lies above"}.get(verdict, "spans")
        return Finding(verdict, measured, f"the interval {side} the {rule.by:g}x allowed")

    # A noisy machine can seldom show that a gain is under 5%. It can show that there is no sign
    # of one, and that anything near the published size is ruled out.
    sizeable = min(math.sqrt(rule.published), _ALWAYS_SIZEABLE)
    if ratio.median <= rule.by <= ratio.high < sizeable:
        reason = (
            f"the median is under the {rule.by:g}x needed, and the interval rules out "
            f"{format_number(sizeable)}x, let alone the published {rule.published:g}x"
        )
        return Finding("contradicted", measured, reason)
    verdict = decide(ratio.low > rule.by, ratio.high < rule.by)
    side = {"reproduced": "lies above", "contradicted": "lies below"}.get(verdict, "spans")
    return Finding(verdict, measured, f"the interval {side} the {rule.by:g}x needed")


def judge_same_ratio(rule: rules.SameRatio, cells: list[Reference], evidence: Evidence) -> Finding:
    first, second = _ratios(evidence, *cells[:2]), _ratios(evidence, *cells[2:])
    change = _interval([first[number] / second[number] for number in first if number in second])
    medians = [format_number(_interval(list(each.values())).median) for each in (first, second)]
    measured = (
        f"{_versus(cells[0], cells[2], shared=False)}: a gain of {medians[0]}x against "
        f"{medians[1]}x, which is {format_ratio(change)}"
    )
    if change.low is None or change.high is None:
        return Finding("inconclusive", measured, stats.TOO_FEW)
    return _within(change.low, change.high, rule.within, measured)


def _ratios(evidence: Evidence, cell: Reference, than: Reference) -> dict[int, float]:
    ours, theirs = evidence.timing(cell), evidence.timing(than)
    if ours.accel != theirs.accel:
        raise Missing(f"{cell} ran as {ours.accel} and {than} as {theirs.accel}: never compared")
    return {n: speed / theirs.speeds[n] for n, speed in ours.speeds.items() if n in theirs.speeds}


def _interval(ratios: list[float]) -> Estimate:
    if not ratios:
        raise Missing("the cells have no round in common; finish the run with `bytelab resume`")
    return stats.ratio_interval(ratios)


def _within(low: float, high: float, factor: float, measured: str) -> Finding:
    verdict = decide(low >= 1 / factor and high <= factor, low > factor or high < 1 / factor)
    side = {"reproduced": "inside", "contradicted": "outside"}.get(verdict, "partly outside")
    band = f"{format_number(1 / factor)}x to {format_number(factor)}x"
    return Finding(verdict, measured, f"the interval lies {side} the {band} allowed")


def _versus(cell: Reference, than: Reference, shared: bool = True) -> str:
    """`mode=reuse over mode=write (pv)`: what differs, then what does not."""
    if cell.experiment != than.experiment:
        return f"{cell} over {than}"
    ours, theirs = ([*side.cell.split(","), side.kernel] for side in (cell, than))
    common = [part for part in ours if part and part in theirs]
    sides = (", ".join(p for p in parts if p and p not in common) for parts in (ours, theirs))
    return " over ".join(sides) + (f" ({', '.join(common)})" if common and shared else "")
