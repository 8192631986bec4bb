"""Which kernel functions gained and lost instructions from one kernel to another."""

import math
from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from bytelab_analysis.profiles import Profile, Profiles
from bytelab_analysis.profiles.categories import function_name
from bytelab_analysis.results.metrics import KERNEL_INSTRUCTIONS
from bytelab_analysis.summary import Comparison, Result, Summary

# Of the cell's kernel instructions. One tick of the timer more or less moves about this much.
_SMALLEST_SHARE = 0.0005


@dataclass(frozen=True)
class Shift:
    """Kernel instructions for each byte, or for each operation where no bytes are moved."""

    name: str  # of a function or a category
    before: float
    after: float
    share: float  # the change, as a share of all the cell's kernel instructions before

    @property
    def change(self) -> float:
        return self.after - self.before


@dataclass(frozen=True)
class Changes:
    """One cell under `target`, against the same cell under `baseline`. A sweep is summed."""

    experiment: str
    cell: str
    baseline: str
    target: str
    unit: str
    comparisons: list[Comparison]  # one for each point; they hold the verdicts
    total: Shift
    functions: list[Shift]  # by their own instructions; the largest change first
    categories: list[Shift]


def changes(summary: Summary) -> list[Changes]:
    """For each counted cell that two kernels ran, unless it spins. In the order of the plan."""
    cells: dict[tuple[str, str, str], list[Comparison]] = defaultdict(list)
    for comparison in summary.comparisons:
        ours, sides = comparison.candidate, (comparison.candidate, comparison.baseline)
        spins = any(side.facts.get("spins") for side in sides)
        across = comparison.across_targets
        if across and ours.mode.counted and ours.planned and not spins:
            cells[ours.experiment, ours.planned.name, ours.target].append(comparison)
    profiles = Profiles(summary.run) if cells else None
    found = []
    for (experiment, cell, target), comparisons in cells.items():
        baseline = comparisons[0].baseline.target
        old, new = (profiles and profiles.stage(experiment, cell, 0, t) for t in (baseline, target))
        if old and new:
            found.append(_changes(old, new, comparisons))
    return found


def format_count(value: float) -> str:
    """Three significant digits, never with an exponent."""
    decimals = max(0, 2 - math.floor(math.log10(abs(value)))) if value else 0
    return f"{value:,.{decimals}f}"


def format_shift(shift: Shift) -> list[str]:
    """Before, after, the change, and its share."""
    change = f"{'+' if shift.change > 0 else ''}{format_count(shift.change)}"
    return [format_count(shift.before), format_count(shift.after), change, f"{shift.share:+.2%}"]


def _changes(old: Profile, new: Profile, comparisons: list[Comparison]) -> Changes:
    before = _rate([comparison.baseline for comparison in comparisons])
    after = _rate([comparison.candidate for comparison in comparisons])

    def ranked(theirs: Mapping[str, float], ours: Mapping[str, float]) -> list[Shift]:
        rates = ((n, theirs.get(n, 0) * before, ours.get(n, 0) * after) for n in {*theirs, *ours})
        shifts = [Shift(name, was, now, (now - was) / before) for name, was, now in rates]
        shifts.sort(key=lambda shift: (-abs(shift.change), shift.name))
        return [shift for shift in shifts if abs(shift.share) >= _SMALLEST_SHARE]

    return Changes(
        experiment=new.experiment,
        cell=new.cell,
        baseline=old.target,
        target=new.target,
        unit=KERNEL_INSTRUCTIONS.unit_of(comparisons[0].candidate.ok[0]),
        comparisons=comparisons,
        total=Shift("all", before, after, after / before - 1),
        functions=ranked(_own_shares(old), _own_shares(new)),
        categories=ranked(
            *({str(k): v for k, v in p.stacks.categories.items()} for p in (old, new))
        ),
    )


def _rate(results: Sequence[Result]) -> float:
    """Over all rounds, as the profile is."""
    samples = [sample for result in results for sample in result.ok]
    instructions = sum(sample.metrics["kernel_instructions"] for sample in samples)
    return instructions / sum(sample.bytes or sample.ops or 1 for sample in samples)


def _own_shares(profile: Profile) -> dict[str, float]:
    own: Counter[str] = Counter()
    for stack, weight in profile.stacks.weights.items():
        own[function_name(stack[-1])] += weight
    return {name: weight / profile.stacks.total for name, weight in own.items()}
