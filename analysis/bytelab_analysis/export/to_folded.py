"""Every profile's folded stacks, each under frames that say whose they are."""

from typing import TextIO

from bytelab_analysis.errors import InputError
from bytelab_analysis.perf.folded import clean_frame
from bytelab_analysis.profiles import Profiles
from bytelab_analysis.rundir import Run


def write(run: Run, out: TextIO) -> None:
    profiles = Profiles(run)
    if not profiles.all:
        why = "; ".join(profiles.missing()) or "none of its cells has `profile = true`"
        raise InputError(f"{run.path} holds no stacks: {why}")
    for profile in profiles.all:
        target = profile.target if run.plan.targets[1:] or run.plan.environments else ""
        names = (target, profile.experiment, profile.cell, profile.role)
        root = ";".join(clean_frame(name) for name in names if name)
        out.writelines(f"{root};{line}\n" for line in profile.stacks.folded())
