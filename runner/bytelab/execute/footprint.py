"""Sees which files a preparation writes: under its folder, and wherever its words point."""

import contextlib
import hashlib
import os
import re
import stat
from collections import deque
from collections.abc import Iterable

Stamp = tuple[int, int, int]  # inode, size, ctime

_MAX_ENTRIES = 50_000  # under one path
_MAX_HASHED = 256 << 20
_PATH = re.compile(r"""[^\s'"`=;|&<>(),:]+""")
_NOT_FILES = ("/dev", "/proc", "/sys")


def named_paths(words: Iterable[str], cwd: str) -> set[str]:
    """Whatever in the words could be a path. Most do not exist."""
    texts = {text for word in words for text in (word, *_PATH.findall(word))}
    paths = {os.path.normpath(os.path.join(cwd, os.path.expanduser(text))) for text in texts}
    return {
        path
        for path in paths
        if path.strip("/")
        and (path.startswith("/dev/shm") or f"/{path.split('/')[1]}" not in _NOT_FILES)
    }


def survey(paths: Iterable[str]) -> dict[str, Stamp]:
    """Every file and link at or under the paths, nearest first."""
    found: dict[str, Stamp] = {}
    seen: set[str] = set()
    for root in sorted({form for path in paths for form in (path, os.path.realpath(path))}):
        queue, limit = deque([root]), len(seen) + _MAX_ENTRIES
        while queue and len(seen) < limit:
            path = queue.popleft()
            if path in seen:
                continue
            seen.add(path)
            with contextlib.suppress(OSError):
                status = os.lstat(path)
                if not stat.S_ISDIR(status.st_mode):
                    found[path] = (status.st_ino, status.st_size, status.st_ctime_ns)
                elif os.path.basename(path) != ".git":
                    queue += (os.path.join(path, name) for name in os.listdir(path))
                else:
                    queue.append(os.path.join(path, "HEAD"))
    return found


def changes(before: dict[str, Stamp], after: dict[str, Stamp]) -> set[str]:
    return {path for path in before.keys() | after.keys() if before.get(path) != after.get(path)}


def contents(paths: Iterable[str]) -> dict[str, object]:
    """For each path, something that is equal whenever it holds the same. Large files never do."""
    found: dict[str, object] = {}
    allowance = _MAX_HASHED
    for path in sorted(paths):
        found[path] = object()
        try:
            status = os.lstat(path)
            if stat.S_ISREG(status.st_mode) and status.st_size <= allowance:
                allowance -= status.st_size
                with open(path, "rb") as file:
                    found[path] = status.st_mode, hashlib.file_digest(file, "sha256").digest()
        except FileNotFoundError:
            found[path] = None
        except OSError:
            continue
    return found
