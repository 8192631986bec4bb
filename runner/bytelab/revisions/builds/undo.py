"""Puts back what a build changed outside its tree (tools/keeper/saving.c)."""

import contextlib
import os
import shutil
from pathlib import Path

from bytelab.execute.processes.trace import Trace, is_under, split_notes

FOLDER = ".git/originals"  # within the tree
_MAX_TEXT = 1 << 16


def undo(notes: bytes, tree: Path) -> None:
    """Undoes a build's changes, from the last to the first. Caches keep what they gained."""
    for kind, path, other in reversed([*split_notes(notes)]):
        if kind not in ("new", "moved", "saved") or is_under(path, tree) or "/.cache/" in path:
            continue
        with contextlib.suppress(OSError):
            if kind == "new":
                (os.rmdir if os.path.isdir(path) and not os.path.islink(path) else os.unlink)(path)
            elif kind == "moved" and not os.path.lexists(path):
                os.rename(other, path)
            elif kind == "saved":
                os.makedirs(os.path.dirname(path), exist_ok=True)
                Path(path).unlink(missing_ok=True)
                shutil.move(other, path)


def pointer_into(tree: Path, trace: Trace) -> str | None:
    """Finds a script or a setting of the user's into which a build has written its tree's path."""
    for path in sorted(trace.written):
        if is_under(path, tree) or "/.cache/" in path or not os.path.isfile(path):
            continue
        with contextlib.suppress(OSError), open(path, "rb") as file:
            text = file.read(_MAX_TEXT)
            is_users = path not in trace.made or text.startswith(b"#!")
            if is_users and os.fsencode(tree) in text and b"\0" not in text:
                return path
    return None
