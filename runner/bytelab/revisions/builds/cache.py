"""Keeps built trees in the user's cache, up to a limit.

A tree is built at the path where it stays, since builds embed their path, and all those paths have
the same length, since that moves a program's stack and so its speed. Beside the tree KEY is
KEY.record. It is empty until the build has succeeded, and is locked while a lab uses the tree.
"""

import contextlib
import errno
import json
import os
import secrets
import sys
from collections.abc import Callable, Iterator
from dataclasses import asdict, dataclass, field
from itertools import count
from pathlib import Path
from typing import TextIO

from bytelab.execute.processes.guard import remove_tree
from bytelab.execute.workspace import Workspace, guarded, try_lock
from bytelab.install import lab
from bytelab.revisions.builds.stamps import Stamps, changed_input, restore_tree, stamp_tree
from bytelab_analysis.errors import InputError
from bytelab_analysis.files.text import printable
from bytelab_analysis.model import digest

MAX_BYTES = 4 << 30
MAX_TREES = 100
THIS_LAB = secrets.token_hex(8)
_ALWAYS_KEPT = 4  # the latest, whatever their size: a bisection ends with this many in turns


@dataclass
class Made:
    """What is known of a finished build."""

    inputs: Stamps = field(default_factory=dict)  # outside its tree
    only_for: str = ""  # THIS_LAB of its maker, where its inputs could not all be seen
    outputs: dict[str, str] = field(default_factory=dict)  # what it left in files outside its tree
    python: str = ""  # the prefix of the user's Python environment, if it got a private one instead
    files: Stamps = field(default_factory=dict)  # inside its tree; the cache fills these in
    changes: dict[str, str] = field(default_factory=dict)  # what was put at each uncommitted path
    untouched: list[str] = field(default_factory=list)  # those of them that it was seen not to use


Fill = Callable[[Workspace], Made]


@dataclass
class _Slot:
    tree: Path
    record: TextIO  # its first line is the tree's size, and its second the Made
    made: Made | None = None


_in_use: dict[str, _Slot] = {}  # by this process, which may open one tree for both sides


@contextlib.contextmanager
def cached_tree(key: str, fill: Fill, keep: bool = True) -> Iterator[tuple[Path, Made]]:
    """Yields a tree as `fill` left it. Unless `keep`, it goes afterwards, however the lab ends."""
    with contextlib.ExitStack() as stack:
        if not (slot := _in_use.get(key)):
            slot = _in_use[key] = _claim(key)
            stack.callback(_in_use.pop, key)
            stack.enter_context(slot.record)
            if not keep:
                stack.enter_context(guarded(slot.tree, hold=[slot.record.fileno()]))
        if not (slot.made and _can_be_used(slot.tree, slot.made)):
            slot.made = _fill(slot, fill, keep)
        os.utime(slot.record.fileno())
        _prune(slot.tree.parent)
        yield slot.tree, slot.made


def _claim(key: str) -> _Slot:
    """Trials write in a tree, so one that another lab is using is built a second time."""
    folder = lab.cache_dir() / "builds"
    try:
        folder.mkdir(parents=True, exist_ok=True)
        if os.statvfs(folder).f_flag & os.ST_NOEXEC:
            raise OSError(errno.EACCES, "it is mounted noexec")
        for number in count():
            tree = folder.resolve() / (digest(key, number) if number else key)
            record = tree.with_suffix(".record").open("a+")
            if try_lock(record.fileno()) and os.fstat(record.fileno()).st_nlink:
                break
            record.close()
    except OSError as error:
        raise InputError(
            f"cannot build in {folder}: {error.strerror}; "
            "set XDG_CACHE_HOME to a folder that you can write to, and run programs from"
        ) from error
    record.seek(0)
    with contextlib.suppress(ValueError, TypeError):
        return _Slot(tree, record, Made(**json.loads(record.read().partition("\n")[2])))
    return _Slot(tree, record)


def _can_be_used(tree: Path, made: Made) -> bool:
    if made.only_for not in ("", THIS_LAB):
        return False
    if changed := changed_input(made.inputs):
        print(printable(f"{changed} has changed since a cached build read it"), file=sys.stderr)
        return False
    return tree.is_dir() and restore_tree(tree, made.files)


def _fill(slot: _Slot, fill: Fill, keep: bool) -> Made:
    """A build that does not finish leaves no tree."""
    slot.made = None
    slot.record.truncate(0)
    remove_tree(str(slot.tree))
    with guarded(slot.tree, hold=[slot.record.fileno()]) as space:
        made = fill(space)
        space.keep()
    made.files = stamp_tree(slot.tree)
    if keep:
        size = sum((slot.tree / name).lstat().st_blocks * 512 for name in made.files)
        print(size, json.dumps(asdict(made)), sep="\n", file=slot.record, flush=True)
    return made


def _prune(folder: Path) -> None:
    """Removes the oldest trees that are not in use, and whatever has no finished record."""
    records = []
    for path in folder.iterdir():
        with contextlib.suppress(OSError, ValueError):
            if path.suffix == ".record":
                with path.open() as record:
                    records.append((path.stat().st_mtime_ns, path, int(record.readline() or -1)))
            elif not path.with_suffix(".record").exists():
                remove_tree(str(path))
                path.unlink(missing_ok=True)
    trees = total = 0
    for _, path, size in sorted(records, reverse=True):
        if size >= 0:
            trees, total = trees + 1, total + size
            if trees <= _ALWAYS_KEPT or (trees <= MAX_TREES and total <= MAX_BYTES):
                continue
        with contextlib.suppress(OSError), path.open("r+") as record:
            if try_lock(record.fileno()):
                record.truncate(0)
                remove_tree(str(path.with_suffix("")))
                path.unlink()
