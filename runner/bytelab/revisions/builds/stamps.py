"""Tells whether a built tree, and the files outside it that its build read, are as they were."""

import os
import stat
from collections.abc import Mapping
from pathlib import Path

from bytelab.execute.processes.guard import remove_tree
from bytelab.execute.processes.trace import Trace, is_under

GO_CACHE = "/go-build/"  # its files are named by their content, so all builds can share them
Stamps = dict[str, str]
_FOLDER, _ABSENT = "folder", ""
_ENTRIES = "/."  # after a folder's path: what it holds counts too


def _stamp(path: str) -> str:
    try:
        status = os.lstat(path)
    except OSError:
        return _ABSENT
    is_temporary = status.st_mode & stat.S_ISVTX  # as /tmp is, whose entries are anybody's
    if stat.S_ISDIR(status.st_mode) and (is_temporary or not path.endswith(_ENTRIES)):
        return _FOLDER
    return f"{status.st_mode:o} {status.st_size} {status.st_mtime_ns} {status.st_ctime_ns}"


def stamp_tree(tree: Path) -> Stamps:
    """Stamps every file and folder of a tree, by its path within the tree."""
    start = len(str(tree)) + 1
    paths = (f"{top}/{name}" for top, folders, files in os.walk(tree) for name in folders + files)
    return {path[start:]: _stamp(path) for path in paths}


def restore_tree(tree: Path, built: Mapping[str, str]) -> bool:
    """Removes what has been added since the build. Returns False if anything else has changed."""
    now = stamp_tree(tree)
    if not built.items() <= now.items():
        return False
    added = [tree / name for name in now if name not in built]
    for path in added:
        if path.is_dir() and not path.is_symlink():
            remove_tree(str(path))
        elif os.path.lexists(path):
            path.unlink()
    return not any(map(os.path.lexists, added))


def stamp_inputs(trace: Trace, tree: Path) -> Stamps:
    """Stamps what a build used or sought outside its tree, such as compilers and headers."""
    outputs = trace.changed | trace.made

    def matters(path: str) -> bool:
        derived = any(part in path for part in ("/.git/", "/__pycache__", GO_CACHE))
        return not (derived or path in outputs or is_under(path, tree))

    written_in = set(map(os.path.dirname, outputs))
    listed = {p for p in trace.listed - written_in if matters(p) and not is_under(str(tree), p)}
    stamps = {path: _stamp(path) for path in filter(matters, trace.needs)}
    return stamps | {path + _ENTRIES: _stamp(path + _ENTRIES) for path in listed}


def changed_input(inputs: Mapping[str, str]) -> str | None:
    changed = (path for path, old in inputs.items() if _stamp(path) != old)
    return next(changed, None)
