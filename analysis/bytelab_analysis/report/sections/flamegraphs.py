"""A cell's flamegraphs, and how its profile differs from those that it is compared with."""

import re
from collections.abc import Callable, Iterator
from functools import partial
from itertools import pairwise
from pathlib import Path

from bytelab_analysis.document.blocks import Block, Entry, Flamegraph, Fold, Table, Text
from bytelab_analysis.profiles import NoFlamegraph, Profile, write_differential, write_flamegraph
from bytelab_analysis.report.subjects import Column, Subject
from bytelab_analysis.wording.words import prefixed

_PLAIN = "Width is a function's share, and the kernel's are orange. Click one to zoom."
_SHARES = (
    "These are shares of each side's own total, so one can grow because the rest got cheaper. The "
    "pictures follow whole call paths: a function with a new caller is both red and blue."
)
_MOST_CHANGES, _LEAST_CHANGE = 10, 0.005


def profile_label(profile: Profile) -> str:
    stage = profile.program if profile.role == "filter" else profile.role
    return f"{profile.cell} ({stage})" if stage else profile.cell


class Flamegraphs:
    """Draws them into the report's folder, if there is one."""

    def __init__(self, out: Path | None) -> None:
        self._out = out
        self.why_none = ""

    def of(self, column: Column, profile: Profile) -> Iterator[Block]:
        label, heading = profile_label(profile), prefixed(column.label, profile.experiment)
        stem = (f"{column.subject.number}-" if column.subject.label else "") + profile.name
        draw = partial(write_flamegraph, profile, title=label, subtitle=heading)
        yield from self._drawn(draw, stem, label, f"{label}. {_PLAIN}")
        for kind, name, before in _rivals(column.subject, profile):
            title = f"{label} against {name}"
            draw = partial(write_differential, before, profile, title=title, subtitle=heading)
            grew = f"What grew, in red, in the shape of {label}."
            shrank = f"What shrank or vanished, in blue, in the shape of {name}."
            blocks: list[Block] = [
                *_changed_functions(before, profile, name),
                Text(_SHARES, "note"),
                *self._drawn(draw, f"{stem}-{kind}", title, grew),
                *self._drawn(partial(draw, earlier=True), f"{stem}-{kind}-before", title, shrank),
            ]
            yield Fold(title, blocks, minor=True)

    def _drawn(
        self, draw: Callable[[Path], None], stem: str, title: str, caption: str
    ) -> Iterator[Flamegraph]:
        if not self._out:
            return
        file = Path("flamegraphs", f"{stem}.svg")
        try:
            draw(self._out / file)
        except NoFlamegraph as missing:
            self.why_none = str(missing)
            return
        height = re.search(rb'<svg[^>]* height="(\d+)', (self._out / file).read_bytes())
        yield Flamegraph(title, file, int(height[1]) if height else 600, caption)


def _changed_functions(before: Profile, after: Profile, name: str) -> Iterator[Table]:
    old, new = before.stacks.own_shares, after.stacks.own_shares
    shares = [(f, old.get(f, 0), new.get(f, 0)) for f in sorted(old.keys() | new.keys())]
    shares.sort(key=lambda entry: -abs(entry[2] - entry[1]))
    rows = [
        [
            Entry(function, code="name"),
            *(Entry(f"{share:.1%}" if share else "not seen") for share in (was, now)),
            Entry(f"{100 * (now - was):+.1f} points"),
        ]
        for function, was, now in shares[:_MOST_CHANGES]
        if abs(now - was) >= _LEAST_CHANGE
    ]
    if rows:
        yield Table(["function, by its own share", f"in {name}", "here", "change"], rows)


def _rivals(subject: Subject, profile: Profile) -> Iterator[tuple[str, str, Profile]]:
    """The same stage of the step before, the baseline, other targets and the first run."""
    results = subject.summary.select(profile.experiment, target=profile.target)
    if not results:  # imported stacks: each is set against the one before it
        alike = [p for p in subject.profiles.select(profile.experiment) if p.event == profile.event]
        yield from (("step", a.cell, a) for a, b in pairwise(alike) if b is profile)
    for result in results:
        if (result.planned.name if result.planned else result.name) != profile.cell:
            continue
        across = {kind: target for target, kind in subject.run.plan.baselines_of(result.target)}
        found = [(k, subject, subject.against(result, k)) for k in ("step", "baseline", *across)]
        others = [(kind, owner, c.baseline) for kind, owner, c in found if c and not c.unaffected]
        change = subject.changes.get(id(result))
        if subject.first and change and change.baseline.accel == result.accel:
            others.append(("run", subject.first, change.baseline))
        for kind, owner, other in others:
            cell = other.planned.name if other.planned else other.name
            before = owner.profiles.stage(other.experiment, cell, profile.stage, other.target)
            if before and before is not profile and before.event == profile.event:
                names = across | {"run": owner.label}
                yield kind, names.get(kind, cell), before
        return
