"""Finds what each cell must be given to be counted, once for all the kernels of a run.

A user's cell may write anywhere or crash its kernel, so it is watched in an emulated guest, which
has the host's files read-only, and never on the host.
"""

import os
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path

import msgspec

from bytelab.execute.footprints.effect import why_unaffected
from bytelab.execute.processes.trace import unseen
from bytelab.install import lab
from bytelab.kernels.catalogue import Kernel
from bytelab.kernels.needs import lacking
from bytelab.privacy import clean_json, scrubber
from bytelab.privacy.planning import guest_variables
from bytelab.run.session import Session
from bytelab.targets.counted.cells import as_counted
from bytelab.targets.counted.files import (
    Files,
    distinct_folders,
    files_seen,
    used_folders,
    with_likely_files,
)
from bytelab.targets.counted.programs import stage_files
from bytelab.targets.guest.boot import Guest, GuestLost
from bytelab.targets.guest.launcher import Launcher
from bytelab.targets.guest.protocol import WatchCell, Watched
from bytelab.targets.guest.qemu import Machine
from bytelab.targets.guest.side import GuestSide
from bytelab_analysis.model import Cell, Footprint
from bytelab_analysis.modes import EMULATED

_PATIENCE_S = 60  # beyond the time limit of a running program
_FETCHING_S = 10  # added to a cell's time limit, since its files come over 9p
_NO_WATCHER = "no kernel of the run could boot a guest that has the host's files"


@dataclass
class Provision:
    files: Files = field(default_factory=Files)
    footprint: Footprint | None = None  # only a cell that was watched has one
    gap: str = ""  # why the files may lack something
    lost: dict[str, GuestLost] = field(default_factory=dict)  # by the kernel that it was watched on


def guest_environment(cells: Sequence[Cell], path: Sequence[str]) -> dict[str, str]:
    """The rest of the caller's environment differs from shell to shell, and so would the counts."""
    at_home = any(cell.is_users for cell in cells) or "@{home}" in repr(cells)
    return {
        "HOME": os.path.expanduser("~") if at_home else "/root",
        "PATH": os.pathsep.join(path),
        "BYTELAB_BIN": str(lab.bin_dir()),
        "BYTELAB_COUNTED": "1",
        **guest_variables(cells),
    }


class Provisions:
    """Each environment has its own."""

    def __init__(self, sides: Sequence[GuestSide], machine: Machine, session: Session) -> None:
        """The watching guest gets one CPU and the same memory, for a cell to do as when counted."""
        cpus = session.executor.placer.pool[:1]
        self._launcher = Launcher(replace(machine, mode=EMULATED, cpus=cpus), session)
        able = (side for side in sides if not lacking(side.kernel.options, counted=False))
        self._watchers = {side.name: side.kernel for side in able}
        self._space = sides[0].environment.space
        self._search_path = session.executor.search_path
        self._user_path = lab.user_environment(self._search_path)["PATH"]
        self._known: dict[tuple[str, str], Provision] = {}  # a control shares its cell's

    def of(self, cell: Cell) -> Provision:
        return self._known[cell.experiment, cell.name]

    def learn(self, cells: Sequence[Cell]) -> None:
        """A cell that loses one kernel's guest is watched on the next, which may have the fix."""
        new = {(c.experiment, c.name): c for c in cells}
        new = {key: cell for key, cell in new.items() if key not in self._known}
        for key, cell in new.items():
            own = frozenset() if cell.is_users else frozenset(stage_files(cell, self._search_path))
            self._known[key] = Provision(Files(own))
        pending = [cell for cell in new.values() if cell.is_users or self._space.changes_something]
        for name, kernel in self._watchers.items():
            self._watch(pending, name, kernel)
            pending = [cell for cell in pending if not self.of(cell).footprint]
        for cell in pending:
            why = "it lost the guest that watched it" if self.of(cell).lost else _NO_WATCHER
            unchecked = why_unaffected(self._space, unseen(why), {})
            self._take(cell, Watched(Footprint(unseen=why, unaffected=unchecked), gap=why))

    def _watch(self, cells: list[Cell], name: str, kernel: Kernel) -> None:
        guest: Guest | None = None
        try:
            for cell in cells:
                try:
                    guest = guest or self._launcher.fresh_guest(kernel)
                except GuestLost:
                    return
                try:
                    self._take(cell, self._ask(guest, cell))
                except GuestLost as lost:
                    self.of(cell).lost[name], guest = lost, None
        finally:
            if guest:
                guest.close()

    def _ask(self, guest: Guest, cell: Cell) -> Watched:
        """A link that only a vain search of PATH passed would bring the caller's PATH into the
        counts. Where there may be one, the cell is watched again without those folders.
        """
        patient = replace(as_counted(cell), timeout_s=cell.timeout_s + _FETCHING_S)

        def watch(path: list[str]) -> Watched:
            request = WatchCell(patient, guest_environment([cell], path), self._space)
            return guest.ask(request, Watched, _PATIENCE_S)

        folders = distinct_folders(self._user_path)
        watched = watch(folders)
        files = files_seen(watched).whole
        used = used_folders(self._user_path, files)
        idle = [Path(folder) for folder in folders if folder not in used]
        steps = {step for folder in idle for step in (folder, *folder.parents)}
        return watch(used) if any(step.is_symlink() for step in steps & files) else watched

    def _take(self, cell: Cell, watched: Watched) -> None:
        provision = self.of(cell)
        provision.files, provision.gap = provision.files | files_seen(watched), watched.gap
        # It may get further on another kernel.
        if cell.is_users and (watched.gap or not watched.succeeded):
            provision.files = with_likely_files(provision.files, cell, self._user_path)
        provision.footprint = _scrubbed(watched.footprint)


def _scrubbed(footprint: Footprint) -> Footprint:
    """The watching guest had too little of the environment to know what is private."""
    return msgspec.convert(clean_json(msgspec.to_builtins(footprint), scrubber()), Footprint)
