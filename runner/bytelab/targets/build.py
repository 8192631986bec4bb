"""Builds as the targets of a run: each has an executor of its own, and all share the host."""

import os
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

from bytelab.execute.executor import stage_programs
from bytelab.execute.footprints.watching import Sighting
from bytelab.execute.processes.running import why_unwatchable
from bytelab.execute.processes.trace import Trace
from bytelab.install import lab
from bytelab.privacy import redact
from bytelab.revisions.builds.builder import Build
from bytelab.revisions.builds.provenance import Provenance, Side
from bytelab.revisions.builds.redirects import as_redirect, as_relocation
from bytelab.revisions.builds.relocation import Relocation
from bytelab.revisions.builds.untraced import files_used, unopened_changes
from bytelab.revisions.planning import folder_in
from bytelab.run.session import Session
from bytelab.run.target import Target
from bytelab.targets.host import HostTarget
from bytelab_analysis.errors import InputError
from bytelab_analysis.model import Cell, Plan
from bytelab_analysis.results.metrics import METRICS
from bytelab_analysis.revisions.recipe import Redirect

_STRAYS_KEPT = 20
_PATHS = "paths in the command"


@dataclass(frozen=True)
class BuiltRevision:
    build: Build
    work_tree: Path  # the user's own checkout, whose files the build must not run
    # By cell id. A replay begins with the original's, and a run adds those that it finds.
    redirects: dict[str, Redirect] = field(default_factory=dict)
    seen: Trace = field(default_factory=Trace)  # a run adds what its cells did


def open_builds(
    built: Mapping[str, BuiltRevision | None], plan: Plan, session: Session
) -> Sequence[Target]:
    targets: list[BuildTarget] = []
    for name, revision in built.items():
        if not revision:
            raise InputError(f"the build {name!r} is gone; run `bytelab gate` or `bisect` again")
        targets.append(BuildTarget(name, revision, plan, session, targets))
    # Only a plain verdict can do with a run that was ended early; a search needs its size.
    if plan.fail_on_regression:
        timed = [e.name for e in plan.experiments if METRICS[plan.metric or e.metric].is_speed]
        for target in targets[1:]:
            target.executor.cutoff.compare_with(targets[0].executor.cutoff, timed, plan.margin)
    return targets


class BuildTarget(HostTarget):
    def __init__(
        self,
        name: str,
        revision: BuiltRevision,
        plan: Plan,
        session: Session,
        peers: list["BuildTarget"],
    ) -> None:
        build = revision.build
        super().__init__(name, session.executor_for(build.tree, build.workloads))
        self._build, self._plan, self._revision, self._peers = build, plan, revision, peers
        self.cells: dict[str, Cell] = {}  # by id, as they are run here
        for folder in filter(None, {folder_in(build.tree, cell) for cell in plan.cells}):
            folder.mkdir(parents=True, exist_ok=True)  # the revision may be older than the folder

    def describe(self, run: Path) -> dict[str, Any]:
        build = self._build
        flags = sorted(build.workloads.glob("*.flags")) if build.workloads else []
        programs = stage_programs(self._plan, self.executor)
        return super().describe(run) | {
            "revision": str(build.revision),
            "programs": {name: program.sha256 for name, program in programs.items()},
            "build": {path.stem: redact(path.read_text()).splitlines() for path in flags},
        }

    def as_run(self, cell: Cell) -> Cell:
        """The first call watches every cell on every side, since each is judged beside the rest."""
        if not self.cells:
            for target in self._peers:
                target.watch_all()
            for target in self._peers:
                target._keep_to_own_tree()
        return self.cells[cell.id]

    def watch_all(self) -> None:
        for cell in sorted(self._plan.cells, key=lambda cell: not cell.prepare):
            if cell.is_users:
                cell = self.placed(cell)
                self._watch(cell)
            self.cells[cell.id] = cell

    def _watch(self, cell: Cell) -> Sighting | None:
        if not why_unwatchable():
            return self.executor.watcher.watch(cell)
        others = [peer._build.tree for peer in self._peers if peer is not self]
        trees = [self._build.tree, *others, self._revision.work_tree]
        with files_used(trees, self.environment(cell)) as opened:
            sighting = self.executor.watcher.watch(cell)
        if sighting:
            sighting.opened = opened
        return sighting

    def placed(self, cell: Cell) -> Cell:
        """Points a user's cell at the environment that this revision was built in."""
        cell = self._build.relocation(self.environment(cell)).cell(cell)
        if known := self._revision.redirects.get(cell.id):
            return as_relocation(known, self._build.tree, self.environment(cell)).cell(cell)
        return cell

    def environment(self, cell: Cell) -> dict[str, str]:
        fill = self.executor.resolver(cell).fill
        env = lab.user_environment(self.executor.search_path)
        return env | {name: fill(value) for name, value in cell.env.items()}

    def _side(self) -> Side:
        seen = Trace()
        for sighting in filter(None, map(self.executor.watcher.sighting, self.cells.values())):
            seen.add(sighting.used)
        return Side(self._build, seen)

    def _keep_to_own_tree(self) -> None:
        others = [target._side() for target in self._peers if target is not self]
        provenance = Provenance(self._side(), others, self._revision.work_tree)
        for cell in list(self.cells.values()):
            if not (sighting := self.executor.watcher.sighting(cell)):
                self._revision.seen.unseen.add("unwatched")
                continue
            known = self._revision.redirects.get(cell.id, Redirect())
            redirected = [*known.folders, *([_PATHS] if known.files else [])]
            if strays := _strays(sighting, provenance):
                relocation = provenance.redirection(strays, self.environment(cell))
                sighting, redirected = self._redirected(sighting, relocation, provenance)
                if redirected:
                    named = strays if _PATHS in redirected else {}
                    found = as_redirect(relocation, named, self._build.tree)
                    self._revision.redirects.setdefault(cell.id, found)
                strays = _strays(sighting, provenance)
            shown, trace = sighting.places.shown, sighting.whole
            self._revision.seen.add(trace)
            self._revision.seen.read.add(os.path.realpath(sighting.launch.stdin or os.devnull))
            sighting.footprint = replace(
                sighting.footprint,
                own_tree=provenance.uses_own_tree(sighting.used),
                strays=[shown(path) for path in strays][:_STRAYS_KEPT],
                redirected=redirected,
            )
        if why_unwatchable():
            sightings = [*filter(None, map(self.executor.watcher.sighting, self.cells.values()))]
            commands = " ".join(w for s in sightings for each in s.launch.stages for w in each.argv)
            unopened = unopened_changes(self._side(), others, commands)[:_STRAYS_KEPT]
            for sighting in sightings:
                sighting.footprint = replace(sighting.footprint, unopened=unopened)

    def _redirected(
        self, old: Sighting, relocation: Relocation, provenance: Provenance
    ) -> tuple[Sighting, list[str]]:
        """Returns what was changed, if the cell then runs, and runs nothing but its own tree."""
        cell = relocation.cell(old.cell)
        if cell == old.cell:
            return old, []
        self.executor.staging.discard(old.cell)
        new = self._watch(cell)
        if new and not _strays(new, provenance) and (new.succeeded or new.outcome.timed_out):
            self.cells[cell.id] = cell
            changed = [name for name, value in cell.env.items() if value != old.cell.env.get(name)]
            if cell.pipelines != old.cell.pipelines:
                changed.append(_PATHS)
            return new, changed
        self.executor.staging.discard(cell)
        return self._watch(old.cell) or old, []


def _strays(sighting: Sighting, provenance: Provenance) -> dict[str, Path | None]:
    launch = sighting.launch
    words = [
        launch.stdin,
        *launch.env.values(),
        *(w for stage in launch.stages for w in stage.argv),
    ]
    return provenance.strays(sighting.used, "\0".join(words))
