"""Finds the functions behind a difference between targets, where only profiles can tell."""

from collections.abc import Iterable

from bytelab_analysis.causes.attribution import attribute
from bytelab_analysis.causes.functions import Side, changes_in_share
from bytelab_analysis.profiles import Profile, Profiles
from bytelab_analysis.revisions.bisection import ChangedFunction
from bytelab_analysis.rundir import Run
from bytelab_analysis.summary import Comparison

_SHOWN = 8


def changed_functions(run: Run, ratio: float) -> list[ChangedFunction]:
    """Compares a run's first two targets. `ratio` is how many times better the second one is."""
    profiles, (first, second) = Profiles(run), run.plan.targets[:2]
    return _moved(profiles, (p for p in profiles.all if p.target == second), first, ratio)


def functions_behind(profiles: Profiles, found: Comparison) -> list[ChangedFunction]:
    """The same for one cell that is compared with itself on another target."""
    ours = found.candidate
    if not (ours.planned and found.across_targets):
        return []
    stages = profiles.select(ours.experiment, ours.planned.name, ours.target)
    return _moved(profiles, stages, found.baseline.target, found.ratio.median)


def _moved(
    profiles: Profiles, stages: Iterable[Profile], baseline: str, ratio: float
) -> list[ChangedFunction]:
    """The functions whose share moved furthest the same way as the whole come first."""
    found: list[ChangedFunction] = []
    for after in stages:
        before = profiles.stage(after.experiment, after.cell, after.stage, baseline)
        if before and before.event == after.event and before.stacks.total and after.stacks.total:
            old, new = (attribute([side], kernel_functions=True) for side in (before, after))
            found += [
                ChangedFunction(f.name, after.program, old.share(f.name), new.share(f.name))
                for f in changes_in_share(Side(old, 1), Side(new, 1 / ratio))
            ]
    way = 1 if ratio <= 1 else -1
    return sorted(found, key=lambda f: (way * (f.before - f.after), f.name))[:_SHOWN]
