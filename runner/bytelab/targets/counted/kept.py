"""Keeps what counted guests wrote. The same inputs always give the same counts."""

import contextlib
import gzip
import hashlib
import zlib
from collections.abc import Sequence
from pathlib import Path
from typing import IO

from bytelab.install.lab import cache_dir
from bytelab_analysis.files.atomic import replacing

_MOST_BYTES = 1 << 30  # beyond it, the files that were used longest ago go


def key_of(command: Sequence[str], inputs: Sequence[IO[bytes]]) -> str:
    """`command` has QEMU's version and options, and `inputs` are all the files that it is given."""
    key = hashlib.sha256(repr(command).encode())
    for file in inputs:
        file.seek(0)
        key.update(hashlib.sha256(file.read()).digest())
    return key.hexdigest()[:32]


def recall(key: str) -> tuple[bytes, bytes] | None:
    """The replies and the counts of that boot, if it has been made before."""
    try:
        replies, _, counts = gzip.decompress(_path(key).read_bytes()).partition(b"\0")
    except (OSError, EOFError, zlib.error):
        return None
    with contextlib.suppress(OSError):
        _path(key).touch()
    return (replies, counts) if replies else None


def keep(key: str, replies: bytes, counts: bytes) -> None:
    """The cache may be full or read-only, as under Nix. The boot is then made again next time."""
    with contextlib.suppress(OSError):
        folder = _path(key).parent
        folder.mkdir(exist_ok=True)
        with replacing(_path(key)) as draft:
            draft.write_bytes(gzip.compress(replies + b"\0" + counts, 1))
        evict(folder)


def evict(folder: Path) -> None:
    size = 0
    for path in sorted(folder.iterdir(), key=lambda path: -path.stat().st_mtime_ns):
        size += path.stat().st_size
        if size > _MOST_BYTES:
            path.unlink()


def _path(key: str) -> Path:
    return cache_dir() / "counts" / f"{key}.gz"
