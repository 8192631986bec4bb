"""Built trees, kept in the user's cache up to a limit.

A tree is built at the path where it stays, since builds embed their path, and all those paths have
the same length, since that moves a program's stack and so its speed. Beside the tree KEY is
KEY.size. It is empty until the build has succeeded, and is locked while the tree is in use.
"""

import contextlib
import fcntl
import os
import time
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import TextIO

from bytelab import lab
from bytelab.execute.guard import remove_tree
from bytelab.workspace import Workspace, guarded, try_lock
from bytelab_analysis.errors import InputError

MAX_BYTES = 4 << 30
MAX_TREES = 100
_ALWAYS_KEPT = 4  # the latest, whatever their size: a bisection ends with this many in turns


@contextlib.contextmanager
def cached_tree(key: str, build: Callable[[Workspace], None]) -> Iterator[Path]:
    """Has `build` fill the tree unless it is there. A build that does not finish leaves none."""
    tree = lab.cache_dir() / "builds" / key
    try:
        tree.parent.mkdir(parents=True, exist_ok=True)
        record = _claim(tree)
    except OSError as error:
        raise InputError(
            f"cannot build in {tree.parent}: {error.strerror}; "
            "set XDG_CACHE_HOME to a folder that you can write to"
        ) from error
    with record:
        if is_new := not _is_built(tree):
            record.truncate(0)
            remove_tree(str(tree))
            with guarded(tree, hold=[record.fileno()]) as space:
                build(space)
                space.keep()
            print(_size(tree), file=record, flush=True)
            fcntl.flock(record, fcntl.LOCK_SH)
        os.utime(record.fileno())
        if is_new:
            _prune(tree.parent)
        yield tree


def _is_built(tree: Path) -> bool:
    return tree.is_dir() and tree.with_suffix(".size").stat().st_size > 0


def _claim(tree: Path) -> TextIO:
    """Its record: under a shared lock if it is built, and otherwise under an exclusive one."""
    while True:
        record = tree.with_suffix(".size").open("a")
        fcntl.flock(record, fcntl.LOCK_SH)
        pruned = not os.fstat(record.fileno()).st_nlink
        if not pruned and (_is_built(tree) or try_lock(record.fileno())):
            return record
        record.close()
        time.sleep(0.1)


def _size(tree: Path) -> int:
    files = (Path(folder, name) for folder, _, names in os.walk(tree) for name in names)
    return sum(file.lstat().st_blocks * 512 for file in files)


def _prune(folder: Path) -> None:
    """Removes the oldest trees that are not in use, and what failed builds left."""
    records = []
    for path in folder.glob("*.size"):
        with contextlib.suppress(OSError, ValueError):
            records.append((path.stat().st_mtime_ns, path, int(path.read_text() or -1)))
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
