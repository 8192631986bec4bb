"""Where a replay gets each file from: out of the bundle, or from this machine."""

import contextlib
import os
import re
from dataclasses import dataclass, field, replace
from pathlib import Path

from bytelab.bundles import layout
from bytelab.bundles.files.subject import (
    CONTENT,
    Part,
    checked_path,
    on_this_machine,
    parts_of,
    unplanned,
)
from bytelab.environments.finding import Missing, find
from bytelab.execute.digests import sha256
from bytelab.execute.footprints.inventory import is_machines
from bytelab.execute.processes.resolver import which
from bytelab.execute.processes.trace import is_under
from bytelab.install import lab
from bytelab_analysis.errors import InputError
from bytelab_analysis.model import Environment, Need
from bytelab_analysis.rundir import Run, read_json

# Everybody's folders, which are never moved or counted.
SHARED = re.compile(r"/[^/]*|/(var/tmp|dev/shm|usr/local(/\w+)?)")


@dataclass(frozen=True)
class Unmeasured:
    """The content of files.json: what a replay needs, though the run has no digest of it.

    These are the files that a cell changes or that only its check and its clean-up name, as they
    were when the bundle was made; the links to those and to a cell's stdin; and the other names in
    the folders that a cell lists.
    """

    needs: dict[str, Need] = field(default_factory=dict)


def blob(bundle: Path | None, need: Need) -> Path | None:
    """The bundle's copy of a file. It is named by its digest, and by no word of the sender's."""
    if not (bundle and re.fullmatch("[0-9a-f]{64}", need.sha256 or "")):
        return None
    path = bundle / layout.FILES / str(need.sha256)
    if not path.is_file():
        return None
    if sha256(str(path)) != need.sha256:
        raise InputError(f"the bundle is damaged: {layout.FILES}/{path.name} has another digest")
    return path


def unmeasured_in(bundle: Path | None) -> dict[str, Need] | None:
    """Returns None unless the bundle was made with --files."""
    if not (bundle and (bundle / layout.FILES_INDEX).is_file()):
        return None
    needs = read_json(bundle / layout.FILES_INDEX, Unmeasured).needs
    return {
        checked_path(unplanned(path)): replace(
            need, target=need.target and checked_path(unplanned(need.target))
        )
        for path, need in needs.items()
    }


def library_called(name: str) -> str | None:
    with contextlib.suppress(Missing):
        return find(Environment(name, preload=[name], source=name)).preload[0]
    return None


class Supply:
    """`cwd` is the folder that stands here for the one in which the sender's cells ran."""

    def __init__(self, run: Run, bundle: Path | None, cwd: Path | None) -> None:
        self.run, self.bundle, self.cwd = run, bundle, cwd and str(cwd.absolute())
        self.parts = parts_of(run)
        unmeasured = unmeasured_in(bundle)
        self.carries, self.unmeasured = unmeasured is not None, unmeasured or {}
        self.search_path = lab.user_environment()["PATH"]

    def carried(self, part: Part, path: str) -> Path | None:
        """The bundle's copy, unless the distribution's own file will do."""
        need = self.unmeasured.get(path, part.needs[path])
        copy = blob(self.bundle, need) if need.role in CONTENT else None
        is_defined = isinstance(part.owner, Environment) and need.role != "spare"
        if copy and is_machines(path) and not is_defined and need.role != "input":
            here = sha256(self.local(part, path))
            if here == need.sha256 or (here and need.role == "spare"):
                return None
        return copy

    def local(self, part: Part, path: str) -> str:
        """Where the cell would find that file on this machine. It need not exist."""
        here, need = on_this_machine(path), part.needs.get(path)
        if self.cwd and part.folder and not is_machines(path):
            relative = os.path.relpath(here, on_this_machine(part.folder))
            moved = os.path.normpath(os.path.join(self.cwd, relative))
            if is_under(path, part.folder) or (os.path.lexists(moved) and not part.names(path)):
                return moved
        if not need or need.role not in ("program", "library", "spare"):
            return here
        links = (link for link, each in part.needs.items() if each.target == path)
        names = [os.path.basename(each) for each in (*links, path)]
        if need.role == "program" and not is_under(path, part.folder or "\0"):
            on_path = (which(name, self.search_path) for name in names if part.names(name))
            return next(filter(None, on_path), here)
        if is_machines(path) or any(map(part.names, names)):
            by_name = (library_called(name) for name in names)
            return here if sha256(here) == need.sha256 else next(filter(None, by_name), here)
        return here
