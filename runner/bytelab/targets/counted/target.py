"""A pinned kernel as a place to count: one boot takes some cells through all their rounds."""

import os
import sys
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property, partial
from pathlib import Path
from typing import Any

import msgspec

from bytelab.install import lab
from bytelab.kernels.needs import has_ram_disk
from bytelab.run.session import Session
from bytelab.run.target import Batch, CountListener
from bytelab.targets.counted.boot import Boot, Boots
from bytelab.targets.counted.cells import (
    as_counted,
    by_set_up,
    into_boots,
    paces_itself,
    why_not_counted,
    with_counts,
)
from bytelab.targets.counted.counter import Part, find_plugin
from bytelab.targets.counted.files import Files, used_folders
from bytelab.targets.counted.hidden import Hidden
from bytelab.targets.counted.inspection import Inspection
from bytelab.targets.counted.profile import CountedProfile, make_profile, save_profile
from bytelab.targets.counted.programs import agent_files, files_to_start
from bytelab.targets.counted.provisions import Provisions, guest_environment
from bytelab.targets.counted.reach import Reach
from bytelab.targets.guest.boot import GuestLost
from bytelab.targets.guest.facts import describe_guest, explain_loss
from bytelab.targets.guest.machine import counting_machine
from bytelab.targets.guest.protocol import CountCells, CountedCell
from bytelab.targets.guest.qemu import program, qemu_version
from bytelab.targets.guest.side import GuestSide
from bytelab_analysis.model import Cell, Plan, Sample, Status, Trial
from bytelab_analysis.perf.layout import FOLDER
from bytelab_analysis.rundir import PLAN, read_json


def counted_targets(sides: Sequence[GuestSide], session: Session) -> list["CountedTarget"]:
    boots = Boots(counting_machine(), find_plugin(), session)
    provisions: dict[str, Provisions] = {}
    targets: list[CountedTarget] = []
    for side in sides:
        if (name := side.environment.space.name) not in provisions:
            alike = [each for each in sides if each.environment.space.name == name]
            provisions[name] = Provisions(alike, boots.machine, session)
        targets.append(CountedTarget(side, boots, provisions[name], session, targets))
    return targets


@dataclass
class _Counted:
    """What became of one cell."""

    rounds: list[list[Sample]] = field(default_factory=list)
    profile: CountedProfile | None = None
    paces_itself: bool = False
    problem: tuple[Status, str | GuestLost] | None = None  # in place of any round


class CountedTarget:
    def __init__(
        self,
        side: GuestSide,
        boots: Boots,
        provisions: Provisions,
        session: Session,
        peers: Sequence["CountedTarget"],
    ) -> None:
        self.name, self._kernel, self._side = side.name, side.kernel, side
        self._boots, self._session, self._peers = boots, session, peers
        self._provisions = provisions
        self._has_recalled = False
        self._outcomes: dict[str, _Counted | Boot] = {}  # by Cell.id; a Boot until it has ended
        self._inspection: Inspection | None = None  # from when its first boot is ordered

    def describe(self, run: Path) -> dict[str, Any]:
        self._order_all(read_json(run / PLAN, Plan))
        try:
            facts = self._inspected.facts
        except GuestLost as lost:
            self._boots.close()
            reason = explain_loss(lost, self.name, run)
            raise ChildProcessError(f"{run}: kernel {self.name}: {reason}") from lost
        described = describe_guest(facts, self._kernel, self._boots.machine, self.name, run)
        return described | {"qemu": qemu_version()} | self._side.described()

    def follow(self, listener: CountListener) -> None:
        self._boots.on_progress = listener

    def run(self, trials: Batch, run: Path) -> Iterator[list[Sample]]:
        self._order_all(read_json(run / PLAN, Plan))
        peers = {target.name: target for target in self._peers}
        for cell, trial in trials:
            yield peers[trial.target]._samples(cell, trial, run)

    def profile(self, cells: Sequence[Cell], run: Path) -> Iterator[Cell]:
        """The profiles are the counts themselves, and were saved with them."""
        return iter(cells)

    def _samples(self, cell: Cell, trial: Trial, run: Path) -> list[Sample]:
        while isinstance(counted := self._outcomes[cell.id], Boot):
            self._boots.wait_for(counted)
        self._boots.record_roots(run)
        if counted.profile:
            save_profile(counted.profile, cell, self.name, run / FOLDER)
            counted.profile = None
        if counted.problem:
            status, cause = counted.problem
            reason = cause if isinstance(cause, str) else explain_loss(cause, self.name, run)
            counted.problem = status, reason
            sample = self._session.executor.unmeasured(cell, trial, status, reason)
            return [replace(sample, accel=self._boots.machine.mode.name)]
        samples = [
            replace(sample, trial=trial.id, target=trial.target, screen=trial.screen)
            for sample in counted.rounds[trial.round]
        ]
        provision, first = self._provisions.of(cell), samples[0]
        if provision.footprint:  # of these copies, the run keeps each cell's first
            first.footprint = replace(provision.footprint, paces_itself=counted.paces_itself)
        if provision.gap and first.status == "failed":
            first.reason += f" (its guest may have lacked a file, as {provision.gap})"
        return samples

    def _order_all(self, plan: Plan) -> None:
        """The boots of every kernel are ordered at once, so that they run side by side."""
        rounds = max(plan.rounds, *(trial.round + 1 for trial in plan.trials))
        targets = [target for target in self._peers if target.name in plan.targets]
        countable = [c for c in plan.cells if not all(t._why_skipped(c) for t in targets)]
        for target in targets:
            if not target._side.environment.space.missing:
                target._provisions.learn(by_set_up(countable))
        for target in targets:
            target._order(plan, rounds)

    def _order(self, plan: Plan, rounds: int) -> None:
        due: list[Cell] = []
        for cell in plan.cells:
            known = self._outcomes.get(cell.id)
            if known and (isinstance(known, Boot) or known.problem or len(known.rounds) >= rounds):
                continue
            if problem := self._problem(cell):
                self._outcomes[cell.id] = _Counted(problem=problem)
            else:
                due.append(cell)
        if not self._inspection and all(cell.is_users for cell in due):
            self._count([], 0)  # their files could keep a guest from booting
        for cells in into_boots(due):
            self._count(cells, rounds)

    def _why_skipped(self, cell: Cell) -> str:
        missing = self._side.environment.space.missing
        return missing or why_not_counted(cell, has_ram_disk(self._kernel.options))

    def _problem(self, cell: Cell) -> tuple[Status, str | GuestLost] | None:
        """What keeps the cell from being counted here."""
        if reason := self._why_skipped(cell):
            return "skipped", reason
        provision = self._provisions.of(cell)
        if lost := provision.lost.get(self.name):
            return lost.status, lost
        reason = provision.files.why_too_large()
        return ("skipped", reason) if reason else None

    def _count(self, cells: list[Cell], rounds: int) -> None:
        boot = self._boot(cells, rounds)
        self._boots.add(boot, partial(self._collect, cells))
        self._outcomes |= {cell.id: boot for cell in cells}
        self._inspection = self._inspection or Inspection(boot, self._boots)

    @property
    def _inspected(self) -> Inspection:
        assert self._inspection
        return self._inspection

    def _boot(self, cells: list[Cell], rounds: int) -> Boot:
        mkfs = program("mke2fs") if cells and has_ram_disk(self._kernel.options) else ""
        files = Files(agent_files() | files_to_start([Path(mkfs)] if mkfs else []))
        for cell in cells:
            files |= self._provisions.of(cell).files
        search_path = self._session.executor.search_path
        lab_folders, user_folders = (
            used_folders(path, files.whole)
            for path in (search_path, lab.user_environment(search_path)["PATH"])
        )
        orders = CountCells(
            cells=[as_counted(cell) for cell in cells],
            rounds=rounds,
            tick_ns=10**9 // int(self._kernel.options.get("CONFIG_HZ", 250)),
            search_path=os.pathsep.join(lab_folders),
            env=guest_environment(cells, user_folders),
            mkfs=mkfs,
            inspect=not self._inspection,
            space=self._side.environment.space,
        )
        files |= Files(frozenset(map(Path, lab_folders + user_folders)))  # some are links
        return Boot(self._kernel, orders, files)

    def _collect(self, cells: list[Cell], boot: Boot) -> None:
        """A lost guest costs the cell that it was counting; a new one takes the rest."""
        if boot.recalled and not self._has_recalled:
            self._has_recalled = True
            print(f"note: reusing the earlier counts of {self.name}", file=sys.stderr)
        if results := msgspec.convert(boot.results, list[CountedCell]):
            hidden = Hidden(self._inspected.symbols)
            for cell, result in zip(cells, results, strict=False):
                self._outcomes[cell.id] = self._read(cell, result, boot, hidden)
        boot.parts = {}
        if boot.lost and cells[len(boot.results) :]:
            culprit, *rest = cells[len(boot.results) :]
            self._outcomes[culprit.id] = _Counted(problem=(boot.lost.status, boot.lost))
            if rest:
                self._count(rest, boot.orders.rounds)

    def _read(self, cell: Cell, result: CountedCell, boot: Boot, hidden: Hidden) -> _Counted:
        counted = _Counted()
        kept: list[Part] = []
        for each in result.rounds:
            parts = boot.parts.get(each.number, [])
            counted.rounds.append(with_counts(cell, each.samples, parts, hidden, self._reach))
            kept += parts if any(s.status == "ok" for s in counted.rounds[-1]) else []
        if kept and not cell.control:
            counted.profile = make_profile(kept, self._inspected.symbols, hidden)
        if kept and (beside_rival := boot.parts.get(result.beside_rival)):
            counted.paces_itself = paces_itself(beside_rival[0], kept)
        return counted

    @cached_property
    def _reach(self) -> Reach | None:
        changed = self._side.patches.changed_code(self.name)
        return None if changed is None else Reach(changed, self._inspected.symbols)
