"""Rules about profiles, counters and facts. They use no timing, so a guest's may decide."""

import math
import re

from bytelab_analysis.claims import rules
from bytelab_analysis.claims.evidence import Evidence, Missing, Ruling, decide
from bytelab_analysis.claims.rules import Reference
from bytelab_analysis.results.metrics import KERNEL_INSTRUCTIONS
from bytelab_analysis.summary import compare
from bytelab_analysis.units import format_number
from bytelab_analysis.wording.figures import format_result
from bytelab_analysis.wording.ratios import (
    spell_ratio,
)

_Z = 1.96
_FEWEST_SAMPLES = 30


def judge_share(rule: rules.Share, cell: Reference, evidence: Evidence) -> Ruling:
    profile = evidence.profile(cell)
    if profile.counted and not rule.work:
        raise Missing("the guest was counted, and counts say nothing of time; it needs KVM")
    stacks = profile.stacks.under(rule.under) if rule.under else profile.stacks
    if not stacks.total:
        raise Missing(f"no stack of {cell} goes through {rule.under}, which this kernel may lack")
    ours, theirs = (sum(stacks.categories[c] for c in side) for side in (rule.of, rule.against))
    whole = ours + theirs if rule.against else 1
    samples = (profile.samples or 0) * whole * stacks.total / profile.stacks.total
    shown = ", ".join(f"{c} {_percent(stacks.categories[c])}" for c in rule.of + rule.against)
    place = f"{cell.kernel and ' on '}{cell.kernel}{cell.environment and ' in '}{cell.environment}"
    measured = f"{cell.cell}{place}: {shown}"
    if profile.counted:
        low = high = ours / (whole or 1)
    elif samples < _FEWEST_SAMPLES:
        return Ruling("inconclusive", measured, f"only {samples:.0f} samples bear on it")
    else:
        low, high = _wilson(ours / whole, samples)
    if rule.above is not None:
        verdict, wanted = (
            decide(low > rule.above, high < rule.above),
            f"over {_percent(rule.above)}",
        )
    elif rule.below:
        verdict, wanted = (
            decide(high < rule.below, low > rule.below),
            f"under {_percent(rule.below)}",
        )
    else:
        verdict, wanted = decide(not ours, ours > 0), "none"
    if rule.interrupts_off and profile.by_timer and verdict != "reproduced":
        raise Missing("a timer cannot sample code that runs with interrupts off; it needs a PMU")
    everything = "the kernel's instructions" if profile.counted else "the samples"
    base = "the categories shown" if rule.against else everything
    reason = f"{' + '.join(rule.of)} is {_between(low, high)} of {base}"
    return Ruling(verdict, measured, f"{reason}, and the claim needs {wanted}")


def judge_instruction(rule: rules.Instruction, cell: Reference, evidence: Evidence) -> Ruling:
    profile = evidence.profile(cell)
    if not (hottest := profile.hottest):
        raise Missing("the profile has no instruction addresses")
    base = "the kernel's instructions and iterations" if profile.counted else "the samples"
    measured = f"{_percent(hottest.share)} of {base} at {hottest.function}+{hottest.offset:#x}"
    if not hottest.text:
        return Ruling("not-measured", measured, f"no disassembly: {hottest.why_no_text}")
    measured += f": {hottest.text}"
    if not profile.counted and (profile.samples or 0) < _FEWEST_SAMPLES:
        return Ruling("inconclusive", measured, f"only {profile.samples or 0} samples bear on it")
    if not (hottest.kernel and re.search(rule.text, hottest.text)):
        return Ruling("contradicted", measured, "another instruction is the hottest")
    low = high = hottest.share
    if not profile.counted:
        low, high = _wilson(hottest.share, profile.samples or 0)
    reason = f"its share is {_between(low, high)}"
    verdict = decide(low > rule.above, high < rule.above)
    return Ruling(verdict, measured, f"{reason}, and the claim needs over {_percent(rule.above)}")


def judge_work(rule: rules.Faster, cells: list[Reference], evidence: Evidence) -> Ruling:
    """For counted cells: the first must take that many times fewer kernel instructions."""
    ours, theirs = map(evidence.result, cells)
    comparison = compare(ours, theirs, metric=KERNEL_INSTRUCTIONS)
    if not comparison:
        raise Missing(f"{cells[0]} and {cells[1]} were not counted in the same rounds")
    ratio = comparison.ratio
    figures = " against ".join(format_result(r, KERNEL_INSTRUCTIONS)[0] for r in (ours, theirs))
    measured = (
        f"{cells[0].cell} over {cells[1].cell}: "
        f"{spell_ratio(ratio)} fewer kernel instructions, {figures}"
    )
    if comparison.note or ratio.low is None or ratio.high is None:
        return Ruling("inconclusive", measured, comparison.note)
    verdict = decide(ratio.low > rule.by, ratio.high < rule.by)
    side = {"reproduced": "lies above", "contradicted": "lies below"}.get(verdict, "spans")
    reason = f"judged by work done, not by time: the spread {side} the {rule.by:g}x needed"
    return Ruling(verdict, measured, reason)


def judge_counter(rule: rules.Counter, cells: list[Reference], evidence: Evidence) -> Ruling:
    rates, kinds = [], set()
    for counters in map(evidence.counters, cells):
        if not (count := counters.value(rule.event)):
            why = counters.why_no_hardware or "this CPU does not count it"
            raise Missing(f"no count of {rule.event}: {why}")
        if rule.kernel and any(c.user_only for c in counters.counts if c.event == rule.event):
            raise Missing(
                f"{rule.event} was counted in user space only, and the work is the kernel's; "
                "run as root, or lower kernel.perf_event_paranoid to 1"
            )
        rates.append(count / (counters.bytes or 1))
        kinds.update(counters.kinds_of_core(rule.event))
    if len(kinds) > 1:
        raise Missing(
            f"{rule.event} was counted on {' and '.join(sorted(kinds))}, which count differently; "
            "keep to one kind of core, with --cpus"
        )
    ratio = rates[0] / rates[1]
    # One count has no interval, so what lies between "clearly" and "hardly" decides nothing.
    hardly = math.sqrt(rule.by)
    return Ruling(
        decide(ratio > rule.by, ratio < hardly),
        f"{rule.event}, {cells[0].cell} over {cells[1].cell}: {format_number(ratio)}x",
        f"one count each: over {rule.by:g}x holds, and under {format_number(hardly)}x does not",
    )


def judge_fact(rule: rules.Fact, cell: Reference, evidence: Evidence) -> Ruling:
    result = evidence.result(cell)
    values = [sample.facts[rule.fact] for sample in result.ok if rule.fact in sample.facts]
    if not values and result.planned and result.planned.copies and not result.mode.counted:
        raise Missing(
            "only a counted guest sees the kernel's copies; use --kernel stock --accel count"
        )
    if not values:
        raise Missing(f"{cell} did not report {rule.fact}")
    if rule.at_least is not None:
        if any(isinstance(value, str) for value in values):
            raise Missing(f"{cell} reported text as {rule.fact}")
        low, high = min(map(float, values)), max(map(float, values))
        found = f"{low:g}" if low == high else f"{low:g} to {high:g}"
        return Ruling(
            decide(low >= rule.at_least, high < rule.at_least),
            f"{cell.cell}: {rule.fact} {found}",
            f"{cell.cell} reported {rule.fact} {found}, and the claim needs {rule.at_least:g}",
        )
    if rule.equals is not None:
        name = f"{cell.cell}{cell.environment and ' in '}{cell.environment}"
        found = ", ".join(dict.fromkeys(map(str, values)))
        return Ruling(
            "reproduced" if set(values) == {rule.equals} else "contradicted",
            f"{name}: {rule.fact} {found}",
            f"{name} should report {rule.fact} {rule.equals}, and reported {found}",
        )
    seen = sum(map(bool, values))
    return Ruling(
        "reproduced" if bool(seen) == rule.seen else "contradicted",
        f"{cell.cell}: {rule.fact} above 0 in {seen} of {len(values)} rounds",
        f"{cell.cell} should {'sometimes' if rule.seen else 'never'} report {rule.fact}, "
        f"and {'did' if seen else 'never did'}",
    )


def _wilson(share: float, samples: float) -> tuple[float, float]:
    """The 95% interval of a share, from sampling alone."""
    spread = _Z * math.sqrt(max(0, share * (1 - share)) * samples + _Z**2 / 4)
    middle, weight = share * samples + _Z**2 / 2, samples + _Z**2
    return max(0, middle - spread) / weight, min(1, (middle + spread) / weight)


def _between(low: float, high: float) -> str:
    return _percent(low) if low == high else f"{_percent(low)} to {_percent(high)}"


def _percent(share: float) -> str:
    return f"{share:.1%}" if 0.0005 <= share < 0.0995 else f"{share:.0%}"
