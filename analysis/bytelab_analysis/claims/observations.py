"""Rules about profiles, counters and facts. They use no timing, so a guest's may decide."""

import math
import re

from bytelab_analysis.claims import rules
from bytelab_analysis.claims.evidence import Evidence, Finding, Missing, decide
from bytelab_analysis.claims.rules import Reference
from bytelab_analysis.units import format_number

_Z = 1.96
_FEWEST_SAMPLES = 30


def judge_share(rule: rules.Share, cell: Reference, evidence: Evidence) -> Finding:
    profile = evidence.profile(cell)
    stacks = profile.stacks.under(rule.under) if rule.under else profile.stacks
    if not stacks.total:
        raise Missing(f"no stack of {cell} goes through {rule.under}, which this kernel may lack")
    ours, theirs = (sum(stacks.categories[c] for c in side) for side in (rule.of, rule.against))
    whole = ours + theirs if rule.against else 1
    samples = (profile.samples or 0) * whole * stacks.total / profile.stacks.total
    shown = ", ".join(f"{c} {_percent(stacks.categories[c])}" for c in rule.of + rule.against)
    measured = f"{cell.cell}{cell.kernel and ' on '}{cell.kernel}: {shown}"
    if samples < _FEWEST_SAMPLES:
        return Finding("inconclusive", measured, f"only {samples:.0f} samples bear on it")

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
    base = "of the categories shown" if rule.against else "of the samples"
    reason = f"{' + '.join(rule.of)} is {_percent(low)} to {_percent(high)} {base}"
    return Finding(verdict, measured, f"{reason}, and the claim needs {wanted}")


def judge_instruction(rule: rules.Instruction, cell: Reference, evidence: Evidence) -> Finding:
    profile = evidence.profile(cell)
    if not (hottest := profile.hottest):
        raise Missing("the profile has no instruction addresses")
    measured = f"{_percent(hottest.share)} of the samples at {hottest.function}+{hottest.offset:#x}"
    if not hottest.text:
        return Finding("not-measured", measured, f"no disassembly: {hottest.why_no_text}")
    measured += f": {hottest.text}"
    if (profile.samples or 0) < _FEWEST_SAMPLES:
        return Finding("inconclusive", measured, f"only {profile.samples or 0} samples bear on it")
    if not (hottest.kernel and re.search(rule.text, hottest.text)):
        return Finding("contradicted", measured, "another instruction is the hottest")
    low, high = _wilson(hottest.share, profile.samples or 0)
    reason = f"its share is {_percent(low)} to {_percent(high)}"
    verdict = decide(low > rule.above, high < rule.above)
    return Finding(verdict, measured, f"{reason}, and the claim needs over {_percent(rule.above)}")


def judge_counter(rule: rules.Counter, cells: list[Reference], evidence: Evidence) -> Finding:
    rates = []
    for counters in map(evidence.counters, cells):
        if not (count := counters.value(rule.event)):
            why = counters.why_no_hardware or "this CPU does not count it"
            raise Missing(f"no count of {rule.event}: {why}")
        rates.append(count / (counters.bytes or 1))
    ratio = rates[0] / rates[1]
    # One count has no interval, so what lies between "clearly" and "hardly" decides nothing.
    hardly = math.sqrt(rule.by)
    return Finding(
        decide(ratio > rule.by, ratio < hardly),
        f"{rule.event}, {cells[0].cell} over {cells[1].cell}: {format_number(ratio)}x",
        f"one count each: over {rule.by:g}x holds, and under {format_number(hardly)}x does not",
    )


def judge_fact(rule: rules.Fact, cell: Reference, evidence: Evidence) -> Finding:
    samples = evidence.result(cell).ok
    values = [sample.facts[rule.fact] for sample in samples if rule.fact in sample.facts]
    if not values:
        raise Missing(f"{cell} did not report {rule.fact}")
    seen = sum(map(bool, values))
    return Finding(
        "reproduced" if bool(seen) == rule.seen else "contradicted",
        f"{cell.cell}: {rule.fact} above 0 in {seen} of {len(values)} rounds",
        f"the claim needs {rule.fact} above 0 in {'some' if rule.seen else 'no'} round",
    )


def _wilson(share: float, samples: float) -> tuple[float, float]:
    """The 95% interval of a share, from sampling alone."""
    spread = _Z * math.sqrt(max(0, share * (1 - share)) * samples + _Z**2 / 4)
    middle, weight = share * samples + _Z**2 / 2, samples + _Z**2
    return max(0, middle - spread) / weight, min(1, (middle + spread) / weight)


def _percent(share: float) -> str:
    return f"{share:.1%}" if 0.0005 <= share < 0.0995 else f"{share:.0%}"
