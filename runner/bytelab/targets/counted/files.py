"""Chooses the host's files that a user's cell gets in a counted guest, from what it used."""

import contextlib
import os
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path

from bytelab.execute.processes.resolver import which
from bytelab.privacy import tokens
from bytelab.targets.counted.programs import ALWAYS_EMPTY, files_to_start, stage_files
from bytelab.targets.guest.protocol import Watched
from bytelab_analysis.model import Cell
from bytelab_analysis.rundir import MANIFEST, PLAN

MAX_BYTES = 256 << 20  # of one cell's files
_NOT_ON_DISK = ("proc", "sys", "dev")
_USUAL_TOOLS = (
    "awk basename bash cat chmod cmp cp cut date dd diff dirname env expr find grep gzip head ln "
    "ls mkdir mktemp mv nice rm sed seq sh sleep sort tail tar tee timeout touch tr uniq wc xargs "
    "yes"
)


@dataclass(frozen=True)
class Files:
    """A folder is packed without what it holds."""

    whole: frozenset[Path] = frozenset()
    names: frozenset[Path] = frozenset()  # were only seen in a listing, and are packed empty

    def __or__(self, other: "Files") -> "Files":
        return Files(self.whole | other.whole, self.names | other.names)

    def why_too_large(self) -> str:
        sizes = _sizes(self.whole)
        if sum(sizes.values()) <= MAX_BYTES:
            return ""
        return (
            f"with {max(sorted(sizes), key=sizes.__getitem__)}, its files are over the "
            f"{MAX_BYTES >> 20} MiB that a counted guest takes along; make its input with `prepare`"
        )


def files_seen(watched: Watched) -> Files:
    """What a cell made, or sought in vain, is not on the host, and so is left out."""
    used = {path for path in map(Path, watched.used) if _can_be_packed(path)}
    folders = used.intersection(map(Path, watched.listed)) - ALWAYS_EMPTY
    names = {entry for folder in folders for entry in _entries(folder)}
    return Files(frozenset(used), frozenset(names))


def with_likely_files(files: Files, cell: Cell, search_path: str) -> Files:
    """For a cell that was not seen in full: its programs, the usual tools and its folder."""
    cwd = Path(tokens.at_home(cell.cwd))
    tools = (which(name, search_path) for name in _USUAL_TOOLS.split())
    likely = stage_files(cell, search_path) | files_to_start(Path(t) for t in tools if t)
    likely |= {cwd, *(cwd / tokens.at_home(name) for name in (cell.stdin, *cell.cold))}
    files |= Files(frozenset(filter(_can_be_packed, likely)))
    own = _folder_within(cwd, MAX_BYTES - sum(_sizes(files.whole).values()))
    programs = (path for path in own if path.is_file() and os.access(path, os.X_OK))
    with_folder = files | Files(frozenset(own | files_to_start(programs, search_path)))
    return files if with_folder.why_too_large() else with_folder


def distinct_folders(search_path: str) -> list[str]:
    """Each folder under the first of its names, as /usr/bin is also /bin."""
    folders: dict[str, str] = {}
    for folder in map(os.path.abspath, search_path.split(os.pathsep)):
        folders.setdefault(os.path.realpath(folder), folder)
    return list(folders.values())


def used_folders(search_path: str, files: Iterable[Path]) -> list[str]:
    """Those of the search path that are among the files, or hold one. A link passed is neither."""
    ends = (path for path in files if not (path.is_symlink() and path.is_dir()))
    used = set(map(os.path.realpath, {path if path.is_dir() else path.parent for path in ends}))
    return [folder for folder in distinct_folders(search_path) if os.path.realpath(folder) in used]


def _can_be_packed(path: Path) -> bool:
    if not path.is_absolute() or os.path.realpath(path).split("/")[1] in _NOT_ON_DISK:
        return False
    if os.path.isfile(path):
        return os.access(path, os.R_OK)
    return os.path.isdir(path) or (os.path.islink(path) and not os.path.exists(path))


def _sizes(paths: Iterable[Path]) -> dict[Path, int]:
    return {path.resolve(): path.stat().st_size for path in paths if path.is_file()}


def _entries(folder: Path) -> list[Path]:
    """Without the lab's runs, or each run would change what the next one counts."""
    with contextlib.suppress(OSError):
        return [
            path
            for path in folder.iterdir()
            if not all(os.path.exists(path / name) for name in (MANIFEST, PLAN))
        ]
    return []


def _folder_within(top: Path, room: int) -> set[Path]:
    """All that is under `top`; nothing if that takes more than `room` bytes."""
    found: set[Path] = set()
    pending = [] if top.resolve() in ALWAYS_EMPTY else [top]
    while pending:
        for path in filter(_can_be_packed, _entries(pending.pop())):
            if path.name == ".git":
                continue
            found.add(path)
            if path.is_file():
                room -= path.stat().st_size
            elif not path.is_symlink():
                pending.append(path)
            if room < 0:
                return set()
    return found
