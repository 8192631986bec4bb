"""Digests of the files that a run used."""

import functools
import os
import secrets
import stat
from collections.abc import Iterable

from bytelab_analysis.files.digests import file_sha256

_MAX_HASHED = 256 << 20  # of one set-up's files


def sha256(path: str) -> str | None:
    """Returns the digest of a readable regular file, or None. An unchanged file is read once."""
    try:
        status = os.stat(path)
        if not stat.S_ISREG(status.st_mode):
            return None
        return _digest(path, status.st_ino, status.st_size, status.st_ctime_ns)
    except OSError:
        return None


@functools.cache
def _digest(path: str, *_version: int) -> str:
    return file_sha256(path)


def contents(paths: Iterable[str]) -> dict[str, object]:
    """Gives each path a value that is equal whenever its content is. A large file's never is."""
    found: dict[str, object] = {}
    allowance = _MAX_HASHED
    for path in sorted(paths):
        found[path] = secrets.token_hex(8)
        try:
            status = os.lstat(path)
            if stat.S_ISLNK(status.st_mode):
                found[path] = os.readlink(path)
            elif stat.S_ISREG(status.st_mode) and status.st_size <= allowance:
                allowance -= status.st_size
                # Not from the cache: two writes in one tick of the clock leave the same ctime.
                found[path] = status.st_mode, file_sha256(path)
        except FileNotFoundError:
            found[path] = None
        except OSError:
            continue
    return found
