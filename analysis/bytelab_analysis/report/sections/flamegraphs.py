"""Chooses the flamegraphs to draw, and has them drawn into the report's folder."""

import re
from collections.abc import Iterator, Sequence
from itertools import pairwise
from pathlib import Path

from bytelab_analysis.profiles import NoFlamegraph, Profile, write_differential, write_flamegraph
from bytelab_analysis.report.document import Block, Flamegraph, Fold, Text, counted
from bytelab_analysis.report.subjects import Column, Subject, prefixed
from bytelab_analysis.summary import Kind

_KINDS: tuple[Kind, ...] = ("step", "baseline", "kernel")
_PLAIN = "Width is time; kernel frames are orange. Click to zoom. Search is at the top right."
_DIFFERENTIAL = "Red is where a function's own share grew, and blue where it shrank."


def profile_label(profile: Profile) -> str:
    stage = profile.program if profile.role == "filter" else profile.role
    return f"{profile.cell} ({stage})" if stage else profile.cell


def flamegraphs(column: Column, profiles: Sequence[Profile], out: Path, first: bool) -> list[Block]:
    """Of one experiment's profiles. The `first` on the page starts open."""
    prefix = f"{column.subject.number}-" if column.subject.label else ""
    plain: list[Block] = []
    changes: list[Block] = []
    try:
        for profile in (profile for profile in profiles if profile.stacks.total):
            label, heading = profile_label(profile), prefixed(column.label, profile.experiment)
            file = Path("flamegraphs", f"{prefix}{profile.name}.svg")
            write_flamegraph(profile, out / file, label, heading)
            plain.append(_fold(label, out, file, _PLAIN, shown=first and not plain))
            for kind, name, before in _rivals(column.subject, profile):
                title = f"{label} against {name}"
                file = Path("flamegraphs", f"{prefix}{profile.name}-{kind}.svg")
                write_differential(before, profile, out / file, title, heading)
                changes.append(_fold(title, out, file, _DIFFERENTIAL, shown=False))
    except NoFlamegraph as missing:
        return [Text(f"No flamegraphs: {missing}", "warning")]
    folds = [
        Fold(counted(len(plain), "flamegraph"), plain, first),
        Fold(counted(len(changes), "differential flamegraph"), changes),
    ]
    return [fold for fold in folds if fold.blocks]


def _fold(title: str, out: Path, file: Path, caption: str, shown: bool) -> Fold:
    height = re.search(rb'<svg[^>]* height="(\d+)', (out / file).read_bytes())
    return Fold(title, [Flamegraph(title, file, int(height[1]) if height else 600, caption)], shown)


def _rivals(subject: Subject, profile: Profile) -> Iterator[tuple[str, str, Profile]]:
    """The same stage of the step before, the baseline, the first kernel and the first run."""
    results = subject.summary.select(profile.experiment, target=profile.target)
    if not results:  # imported stacks: each is set against the one before it
        alike = [p for p in subject.profiles.select(profile.experiment) if p.event == profile.event]
        yield from (("step", a.cell, a) for a, b in pairwise(alike) if b is profile)
    for result in results:
        if (result.planned.name if result.planned else result.name) != profile.cell:
            continue
        found = [(kind, subject, subject.against(result, kind)) for kind in _KINDS]
        others = [(str(kind), owner, c.baseline) for kind, owner, c in found if c]
        change = subject.changes.get(id(result))
        if subject.first and change and change.baseline.accel == result.accel:
            others.append(("run", subject.first, change.baseline))
        for kind, owner, other in others:
            cell = other.planned.name if other.planned else other.name
            before = owner.profiles.stage(other.experiment, cell, profile.stage, other.target)
            if before and before is not profile and before.event == profile.event:
                yield kind, {"kernel": other.target, "run": owner.label}.get(kind, cell), before
        return
