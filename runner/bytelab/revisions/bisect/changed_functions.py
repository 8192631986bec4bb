"""Finds the functions that a commit made dearer or cheaper, from its profile and its parent's."""

import math
from collections.abc import Iterator

from bytelab_analysis.profiles import Profile, Profiles
from bytelab_analysis.revisions.bisection import ChangedFunction
from bytelab_analysis.rundir import Run

_SHOWN = 8
_SMALLEST = 0.002  # of the whole cost
_STANDARD_ERRORS = 3


def changed_functions(run: Run, ratio: float) -> list[ChangedFunction]:
    """Compares a run's first two targets. `ratio` is how many times better the second one is."""
    profiles, (first, second) = Profiles(run), run.plan.targets[:2]
    found: list[ChangedFunction] = []
    for after in (profile for profile in profiles.all if profile.target == second):
        before = profiles.stage(after.experiment, after.cell, after.stage, first)
        if before and before.event == after.event and before.stacks.total and after.stacks.total:
            found += _changes(before, after, ratio)
    return sorted(found, key=lambda each: (each.before - each.after, each.name))[:_SHOWN]


def _changes(before: Profile, after: Profile, ratio: float) -> Iterator[ChangedFunction]:
    """A function's share and its cost must both have moved, and the same way.

    A share alone shrinks when another function grows. The cost is the share over `ratio`, and alone
    it would grow for every function when the lost time is spent waiting.
    """
    old, new = (dict(p.stacks.top_functions(len(p.stacks.weights))) for p in (before, after))
    for name in old.keys() | new.keys():
        was, now = old.get(name, 0), new.get(name, 0)
        noise = max(
            _SMALLEST, _STANDARD_ERRORS * math.hypot(_error(was, before), _error(now, after))
        )
        moves = (now - was, now / ratio - was)
        if min(moves) > noise or max(moves) < -noise:
            yield ChangedFunction(name, after.program, was, now)


def _error(share: float, profile: Profile) -> float:
    """Returns the standard error of a sampled share. A counted share has none."""
    return math.sqrt(share * (1 - share) / profile.samples) if profile.samples else 0
