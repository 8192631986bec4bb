"""How far a run can be trusted: what it could resolve, and what else was running."""

import math
import statistics
from dataclasses import dataclass

from bytelab_analysis.decisions.questions import is_asked
from bytelab_analysis.model import Load
from bytelab_analysis.summary import Comparison, Summary
from bytelab_analysis.units import format_percent

# From these shares on, a machine counts as busy.
_BUSY_OTHERS = 0.2
_BUSY_STEAL = 0.05
_BUSY_THROTTLED = 0.01


@dataclass(frozen=True)
class Quality:
    comparisons: int  # that could have a verdict, the controls included
    inconclusive: int
    controls: int
    false_alarms: int  # controls that say faster or slower
    margin: float
    typical_gap: float | None  # the smallest that a typical comparison would have found
    worst_tenth_gap: float | None

    def sentences(self, counted: bool) -> list[str]:
        """Counts have no noise, so the gap that they could have found is the margin."""
        if not self.comparisons:
            return []
        decided = self.comparisons - self.inconclusive
        noun = "comparisons" if self.comparisons > 1 else "comparison"
        margin = format_percent(self.margin)
        said = [f"Decided {decided:,} of {self.comparisons:,} {noun}, at a margin of {margin}."]
        if not counted and self.typical_gap is not None and self.worst_tenth_gap is not None:
            typical, worst = map(format_percent, (self.typical_gap, self.worst_tenth_gap))
            said.append(
                f"A typical comparison would have found a gap of {typical}; "
                f"the worst tenth needed {worst}."
            )
        if self.false_alarms:
            said.append(
                f"{self.false_alarms:,} of {self.controls:,} comparisons of a command with itself "
                "found a difference, so others may be false too."
            )
        return said


def judge_quality(summary: Summary) -> Quality:
    """What a run decided, and how fine a gap it could have found.

    A clear change stops early with a wide interval, so the gaps come from other comparisons.
    """
    asked = [c for c in summary.comparisons if is_asked(summary, c)]
    possible = [c for c in asked if c.note in ("", c.rule.too_few)]
    judged = [c for c in possible if not c.note]
    close = [c for c in judged if c.verdict in ("same", "inconclusive")]
    gaps = sorted(map(_smallest_gap, close or judged))
    controls = [c for c in summary.comparisons if c.kind == "control" and not c.note]
    return Quality(
        comparisons=len(possible),
        inconclusive=sum(c.verdict == "inconclusive" for c in possible),
        controls=len(controls),
        false_alarms=sum(c.verdict in ("faster", "slower") for c in controls),
        margin=summary.run.plan.margin,
        typical_gap=statistics.median(gaps) if gaps else None,
        worst_tenth_gap=gaps[len(gaps) * 9 // 10] if gaps else None,
    )


def _smallest_gap(comparison: Comparison) -> float:
    """The gap at which an interval as wide as this one just clears the margin."""
    ratio = comparison.ratio
    assert ratio.low is not None
    assert ratio.high is not None
    return (1 + comparison.rule.margin) * math.sqrt(ratio.high / ratio.low) - 1


def is_busy(load: Load) -> bool:
    return (
        others_share(load) >= _BUSY_OTHERS
        or load.get("steal", 0) >= _BUSY_STEAL
        or load.get("throttled", 0) >= _BUSY_THROTTLED
        or load.get("thermal_events", 0) > 0
    )


def others_share(load: Load) -> float:
    return load.get("other_cpus", 0) / (load.get("cpus") or 1)


def describe_load(load: Load) -> str:
    """`other programs used 1.9 of 2 CPUs, steal time 0.0%, no throttling`"""
    if not load:
        return "not recorded"
    limits = []
    if throttled := load.get("throttled"):
        limits.append(f"a CPU quota held the lab back {throttled:.1%} of the time")
    if events := load.get("thermal_events"):
        limits.append(f"heat slowed the CPU {events:,} times")
    cpus = load.get("cpus", 0)
    others = f"{load.get('other_cpus', 0):.1f} of {cpus} CPU{'' if cpus == 1 else 's'}"
    steal = f"steal time {load.get('steal', 0):.1%}"
    return ", ".join([f"other programs used {others}", steal, *(limits or ["no throttling"])])


def load_sentences(load: Load) -> list[str]:
    if not load:
        return []
    warning = "The machine was busy, so its figures are not those of an idle one."
    return [f"During the trials {describe_load(load)}.", *([warning] if is_busy(load) else [])]
