"""Which kernel functions gained and lost, in each count, from one target to another."""

from collections import Counter, defaultdict
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field, replace

from bytelab_analysis.profiles import Profile, Profiles
from bytelab_analysis.profiles.categories import function_name
from bytelab_analysis.results.doubts import NOT_EXERCISED, UNEQUAL_WORK
from bytelab_analysis.results.metrics import KERNEL_INSTRUCTIONS, Metric, work_of
from bytelab_analysis.summary import Comparison, Result, Summary
from bytelab_analysis.units import format_count

# Of the cell's kernel instructions. One tick of the timer more or less moves about this much.
_SMALLEST_SHARE = 0.0005
_SMALLEST_PLACE = 0.03  # of the change at the place that changed most


@dataclass(frozen=True)
class Shift:
    """A count for each byte, or for each operation where no bytes are moved."""

    name: str  # of a function, a category or a place
    before: float
    after: float
    share: float  # the change, as a share of the cell's whole count before, or after if that was 0
    patched: bool = False  # it is a function that the patch changed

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
    # For each other count that moved, by its metric's name and in its unit; the largest first.
    places: dict[str, list[Shift]] = field(default_factory=dict)

    @property
    def exercised(self) -> bool:
        """False if it ran none of the patch. What moved is then noise, and is not listed."""
        return not all(comparison.has_doubt(NOT_EXERCISED) for comparison in self.comparisons)


def changes(summary: Summary) -> list[Changes]:
    """For each counted cell that two targets ran, in the order of the plan.

    A cell that spins or runs for a set time is left out, since its counts say nothing of its work.
    """
    cells: dict[tuple[str, str, str, str], list[Comparison]] = defaultdict(list)
    for comparison in summary.comparisons:
        ours, sides = comparison.candidate, (comparison.candidate, comparison.baseline)
        spins = any(side.facts.get("spins") for side in sides)
        across = comparison.across_targets and not comparison.has_doubt(UNEQUAL_WORK)
        if across and ours.mode.counted and ours.planned and not (spins or comparison.unaffected):
            key = ours.experiment, ours.planned.name, comparison.baseline.target, ours.target
            cells[key].append(comparison)
    profiles = Profiles(summary.run) if cells else None
    found = []
    for (experiment, cell, baseline, target), comparisons in cells.items():
        old, new = (profiles and profiles.stage(experiment, cell, 0, t) for t in (baseline, target))
        if old and new:
            changed = (
                [] if comparisons[0].across_environments else summary.changed_functions(target)
            )
            patched = {*map(function_name, changed or [])}
            found.append(_changes(old, new, comparisons, patched))
    return found


def format_shift(shift: Shift, scale: float = 1) -> list[str]:
    """Before, after, the change, and its share. `scale` is that of `metrics.count_unit`."""
    before, after, change = (
        format_count(value / scale) for value in (shift.before, shift.after, shift.change)
    )
    return [before, after, f"{'+' if shift.change > 0 else ''}{change}", f"{shift.share:+.2%}"]


def _changes(
    old: Profile, new: Profile, comparisons: list[Comparison], patched: Collection[str]
) -> Changes:
    before, after = _rates(comparisons, KERNEL_INSTRUCTIONS)
    sides = (side for c in comparisons for side in (c.baseline, c.candidate))
    reached = {function_name(f) for side in sides for f, n in (side.reached or {}).items() if n}

    def ranked(
        theirs: Mapping[str, float], ours: Mapping[str, float], marked: Collection[str] = ()
    ) -> list[Shift]:
        rates = ((n, theirs.get(n, 0) * before, ours.get(n, 0) * after) for n in {*theirs, *ours})
        shifts = [Shift(n, was, now, (now - was) / before, n in marked) for n, was, now in rates]
        return _largest(shifts, reached)

    found = Changes(
        experiment=new.experiment,
        cell=new.cell,
        baseline=old.target,
        target=new.target,
        unit=KERNEL_INSTRUCTIONS.unit_of(comparisons[0].candidate.ok[0]),
        comparisons=comparisons,
        total=Shift("all", before, after, after / before - 1),
        functions=[],
        categories=[],
    )
    if not found.exercised:
        return found
    categories = ({str(k): v for k, v in p.stacks.categories.items()} for p in (old, new))
    return replace(
        found,
        functions=ranked(_own_shares(old), _own_shares(new), patched),
        categories=ranked(*categories),
        places=_places(comparisons),
    )


def _largest(shifts: Sequence[Shift], reached: Collection[str] = ()) -> list[Shift]:
    """A function whose changed code ran is listed for a tenth of the change that others need."""
    return [
        shift
        for shift in sorted(shifts, key=lambda shift: (-abs(shift.change), shift.name))
        if abs(shift.share) >= _SMALLEST_SHARE / (10 if shift.name in reached else 1)
    ]


def _places(comparisons: Sequence[Comparison]) -> dict[str, list[Shift]]:
    moves = (move for comparison in comparisons for move in comparison.moves.values())
    found = {}
    for metric in dict.fromkeys(move.metric for move in moves if move.is_real):
        sides = comparisons[0].baseline, comparisons[0].candidate
        old, new = (side.places.get(metric, {}) for side in sides)
        before, after = _rates(comparisons, metric)
        rates = ((name, old.get(name, 0), new.get(name, 0)) for name in {*old, *new})
        shifts = [
            Shift(name, was, now, (now - was) / (before or after)) for name, was, now in rates
        ]
        if largest := _largest(shifts):
            least = _SMALLEST_PLACE * abs(largest[0].change)
            found[metric.name] = [shift for shift in largest if abs(shift.change) >= least]
    return found


def _rates(comparisons: Sequence[Comparison], metric: Metric) -> tuple[float, float]:
    """A count before and after, over all rounds and all points of a sweep, as the profile is."""

    def rate(results: Sequence[Result]) -> float:
        samples = [sample for result in results for sample in result.ok]
        total = sum((metric.read(sample) or 0) * work_of(sample) for sample in samples)
        return total / sum(map(work_of, samples))

    return rate([c.baseline for c in comparisons]), rate([c.candidate for c in comparisons])


def _own_shares(profile: Profile) -> dict[str, float]:
    own: Counter[str] = Counter()
    for stack, weight in profile.stacks.weights.items():
        own[function_name(stack[-1])] += weight
    return {name: weight / profile.stacks.total for name, weight in own.items()}
