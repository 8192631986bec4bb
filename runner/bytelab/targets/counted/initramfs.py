"""Writes a guest's root as a cpio archive. The same files always give the same bytes."""

import os
import stat
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import IO

from bytelab.targets.counted.files import Files

# The interpreter needs these before it can mount /dev.
_DEVICES = {"/dev/console": (5, 1), "/dev/null": (1, 3), "/dev/urandom": (1, 9)}
_MAX_LINKS = 40


def write_archive(out: IO[bytes], files: Files, made: Mapping[str, bytes]) -> None:
    """`files` keep their places on the host. `made` are in /."""
    whole = {Path("/dev"), *(step for path in files.whole for step in _steps_to(path))}
    for place in sorted(whole | files.names):
        try:
            status = place.lstat()
        except FileNotFoundError:  # a folder that was listed may be one that others work in
            continue
        if stat.S_ISLNK(status.st_mode):
            _add(out, str(place), stat.S_IFLNK | 0o777, os.fsencode(place.readlink()))
        elif stat.S_ISDIR(status.st_mode):
            _add(out, str(place), stat.S_IFDIR | 0o755)
        elif place not in whole:
            _add(out, str(place), stat.S_IFREG | 0o644)
        else:
            # Python takes a module's cached bytecode only if the source has the time it had.
            mtime = int(status.st_mtime) if place.suffix == ".py" else 0
            mode = 0o755 if status.st_mode & 0o111 else 0o644
            _add(out, str(place), stat.S_IFREG | mode, place.read_bytes(), mtime)
    for name, device in _DEVICES.items():
        _add(out, name, stat.S_IFCHR | 0o666, device=device)
    for name, content in made.items():
        _add(out, name, stat.S_IFREG | 0o755, content)
    _add(out, "TRAILER!!!", 0)
    out.flush()


def _steps_to(path: Path, links: int = 0) -> Iterator[Path]:
    """Every folder and symbolic link on the way to `path`, and what it leads to."""
    here = Path("/")
    for depth, part in enumerate(path.parts[1:], 2):
        if part == "..":
            here = here.parent
            continue
        here /= part
        yield here
        if here.is_symlink():
            if links < _MAX_LINKS and here.exists():
                rest = path.parts[depth:]
                yield from _steps_to(here.parent.joinpath(here.readlink(), *rest), links + 1)
            return


def _add(
    out: IO[bytes],
    name: str,
    mode: int,
    content: bytes = b"",
    mtime: int = 0,
    device: tuple[int, int] = (0, 0),
) -> None:
    """One member in the `newc` format, owned by root."""
    path = os.fsencode(name.lstrip("/")) + b"\0"
    fields = (0, mode, 0, 0, 1, mtime & 0xFFFFFFFF, len(content), 0, 0, *device, len(path), 0)
    header = b"070701" + b"".join(b"%08x" % field for field in fields) + path
    for part in (header, content):
        out.write(part)
        out.write(bytes(-len(part) % 4))
