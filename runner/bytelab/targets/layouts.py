"""Builds as targets whose code lies elsewhere from one run of a cell to the next."""

import contextlib
import re
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from bytelab.execute.footprints.footprint import is_binary
from bytelab.execute.processes.failures import NoResult
from bytelab.execute.processes.trace import Trace, is_under
from bytelab.revisions.builds.linking import STRATA, code_digest
from bytelab.revisions.builds.relinking import Layouts
from bytelab.revisions.builds.relocation import Relocation
from bytelab.revisions.builds.stamps import GO_CACHE
from bytelab.run.session import Session
from bytelab.targets.build import BuildTarget, BuiltRevision
from bytelab_analysis.model import Cell, Plan
from bytelab_analysis.wording.words import listed

_GO_LINKER = re.compile(rf".*/tool/\w+/link|.*{GO_CACHE}.*")  # or a program that it has cached
_LINKER = re.compile(r".*[/-](collect2|ld(\.\w+)?)")


class LayoutTarget(BuildTarget):
    def __init__(
        self,
        name: str,
        revision: BuiltRevision,
        plan: Plan,
        session: Session,
        peers: list[BuildTarget],
        layouts: Layouts,
    ) -> None:
        super().__init__(name, revision, plan, session, peers)
        self._layouts = layouts
        self.varied: set[str] = set()  # the ids of the cells that run in several layouts
        self.gaps: dict[str, str] = {}  # by cell id: why some of its code keeps one layout

    def describe(self, run: Path) -> dict[str, Any]:
        return super().describe(run) | {"one_layout": self.gaps}

    def layouts_of(self, round_number: int) -> range:
        return range(round_number * self._plan.layouts, (round_number + 1) * self._plan.layouts)

    def arrange(self, layout: int) -> None:
        self._layouts.arrange(layout)

    def placed(self, cell: Cell) -> Cell:
        cell = super().placed(cell)
        return Relocation(self._layouts.stand_in.variables(self.environment(cell))).cell(cell)

    def watch_all(self) -> None:
        """Watches twice, since a first run may only build what every run uses."""
        super().watch_all()
        for cell in self.cells.values():
            if (sighting := self.executor.watcher.sighting(cell)) and sighting.command.changed:
                self.executor.watcher.watch(cell)

    def programs(self, cell: Cell) -> list[str]:
        """Lists the programs and libraries of this build that a cell's command runs."""
        typed = map(Path, self.executor.staging.typed_programs(cell).values())
        return self._own(self._trace(cell), {str(path.resolve()) for path in typed})

    def links_go(self, cell: Cell) -> bool:
        """Whether every run links its own program, as `go test` does."""
        return any(map(_GO_LINKER.fullmatch, self._trace(cell).executed))

    def links(self, cell: Cell) -> bool:
        return self.links_go(cell) or any(map(_LINKER.fullmatch, self._trace(cell).executed))

    def lay_out(self, cells: Sequence[Cell]) -> None:
        """Makes the layouts, and sees by a run of each cell that they take effect."""
        programs = {path for cell in cells for path in self.programs(cell)}
        remade = {path for cell in cells for path in self._trace(cell).changed}
        self._layouts.make(programs - remade, lambda: self._make_again(cells))
        self.arrange(0)
        for cell in cells:
            evidence = self._layouts.stand_in.evidence
            evidence.unlink(missing_ok=True)
            try:
                self.executor.execute(self.executor.command_launch(cell))
            except NoResult as problem:
                self.gaps[cell.id] = self.executor.scrub(f"once relinked, {problem}")
                continue
            own, linked = self.programs(cell), evidence.exists()
            fixed = [
                p for p in own if not (self._layouts.is_in_place(p) or (p in remade and linked))
            ]
            if linked or len(fixed) < len(own):
                self.varied.add(cell.id)
            if fixed:
                names = listed([Path(path).name for path in fixed])
                self.gaps[cell.id] = self.executor.scrub(f"the lab could not relink {names}")
            elif self.links_go(cell) and not linked:
                self.gaps[cell.id] = "Go's linker could not be reached through GOFLAGS"

    def note_unreachable(self, cell: Cell) -> None:
        """Notes code that no layout can reach, as it is not started by the cell's command."""
        if not (sighting := self.executor.watcher.sighting(cell)):
            return
        if sighting.set_up.bound and self._own(sighting.set_up, set()):
            self.gaps[cell.id] = "a server that the set-up starts keeps one layout"
        elif sighting.command.unseen and not self.programs(cell):
            self.gaps[cell.id] = "the lab could not see which programs it runs"

    def _make_again(self, cells: Sequence[Cell]) -> None:
        executor = self.executor
        for cell in cells:
            with contextlib.suppress(NoResult):
                if cell.prepare:
                    executor.run_untimed(executor.launch(cell, cell.prepare))[0].close()
                executor.execute(executor.command_launch(cell))

    def _trace(self, cell: Cell) -> Trace:
        sighting = self.executor.watcher.sighting(cell)
        return sighting.command if sighting else Trace()

    def _own(self, trace: Trace, more: set[str]) -> list[str]:
        roots = (self.executor.tree, self.executor.scratch.resolve())
        used = trace.executed | trace.mapped.keys() | more
        return sorted(p for p in used if any(is_under(p, root) for root in roots) and is_binary(p))


def open_layout_targets(
    built: Mapping[str, tuple[BuiltRevision, Layouts]], plan: Plan, session: Session
) -> list[LayoutTarget]:
    """Relinks what the plan's cells run, and sets how many layouts one of its samples covers.

    Code that is the same in every build cannot have moved, and is left alone.
    """
    peers: list[BuildTarget] = []
    targets = [
        LayoutTarget(name, revision, plan, session, peers, layouts)
        for name, (revision, layouts) in built.items()
    ]
    peers += targets

    def may_have_moved(cell: Cell) -> bool:
        sides = [(target, target.as_run(cell)) for target in targets]
        codes = {frozenset(map(code_digest, target.programs(own))) for target, own in sides}
        return len(codes) > 1 or any(target.links(own) for target, own in sides)

    cells = list(filter(may_have_moved, plan.cells))
    for target in targets:
        for cell in plan.cells:
            target.note_unreachable(target.as_run(cell))
        target.lay_out([target.as_run(cell) for cell in cells])
    varied = [cell for cell in cells if all(cell.id in target.varied for target in targets)]
    if varied:
        # Each run of `go test` can have a new layout, and those have no strata to cover.
        only_go = all(
            t.links_go(c) and not t.programs(t.as_run(c)) for t in targets for c in varied
        )
        plan.layouts = 1 if only_go else STRATA
    return targets
