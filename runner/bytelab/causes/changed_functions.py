"""Finds the functions that changed in a guest, where only the run's profiles can tell."""

from bytelab_analysis.causes.attribution import attribute
from bytelab_analysis.causes.functions import Side, changes_in_share
from bytelab_analysis.profiles import Profiles
from bytelab_analysis.revisions.bisection import ChangedFunction
from bytelab_analysis.rundir import Run

_SHOWN = 8


def changed_functions(run: Run, ratio: float) -> list[ChangedFunction]:
    """Compares a run's first two targets. `ratio` is how many times better the second one is.

    The functions whose share moved furthest the same way as the whole come first.
    """
    profiles, (first, second) = Profiles(run), run.plan.targets[:2]
    found: list[ChangedFunction] = []
    for after in (profile for profile in profiles.all if profile.target == second):
        before = profiles.stage(after.experiment, after.cell, after.stage, first)
        if before and before.event == after.event and before.stacks.total and after.stacks.total:
            old, new = (attribute([side], kernel_functions=True) for side in (before, after))
            found += [
                ChangedFunction(f.name, after.program, old.share(f.name), new.share(f.name))
                for f in changes_in_share(Side(old, 1), Side(new, 1 / ratio))
            ]
    way = 1 if ratio <= 1 else -1
    return sorted(found, key=lambda f: (way * (f.before - f.after), f.name))[:_SHOWN]
