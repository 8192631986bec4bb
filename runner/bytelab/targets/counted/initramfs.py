"""Writes a guest's root as a cpio archive. The same files always give the same bytes."""

import os
import stat
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path

from bytelab.targets.counted.files import Files

# The interpreter needs these before it can mount /dev.
_DEVICES = {"/dev/console": (5, 1), "/dev/null": (1, 3), "/dev/urandom": (1, 9)}
_MAX_LINKS = 40


@dataclass(frozen=True)
class Member:
    name: str
    mode: int
    content: bytes = b""
    mtime: int = 0
    device: tuple[int, int] = (0, 0)

    @property
    def is_link(self) -> bool:
        return stat.S_ISLNK(self.mode)

    @property
    def is_folder(self) -> bool:
        return stat.S_ISDIR(self.mode)

    @property
    def is_program(self) -> bool:
        """Whether it is compiled code, which may name the folder that it was built in."""
        is_loaded = bool(self.mode & 0o111) or ".so" in self.name
        return self.name.endswith(".pyc") or (is_loaded and self.content.startswith(b"\x7fELF"))


def members(files: Files) -> Iterator[Member]:
    """The files at their places on the host, each after its folder."""
    whole = {Path("/dev"), *(step for path in files.whole for step in _steps_to(path))}
    for place in sorted(whole | files.names):
        try:
            status = place.lstat()
        except FileNotFoundError:  # a folder that was listed may be one that others work in
            continue
        if stat.S_ISLNK(status.st_mode):
            yield Member(str(place), stat.S_IFLNK | 0o777, os.fsencode(place.readlink()))
        elif stat.S_ISDIR(status.st_mode):
            yield Member(str(place), stat.S_IFDIR | 0o755)
        elif place not in whole:
            yield Member(str(place), stat.S_IFREG | 0o644)
        else:
            # Python takes a module's cached bytecode only if the source has the time it had.
            mtime = int(status.st_mtime) if place.suffix == ".py" else 0
            mode = 0o755 if status.st_mode & 0o111 else 0o644
            yield Member(str(place), stat.S_IFREG | mode, place.read_bytes(), mtime)


def ending(made: Mapping[str, bytes]) -> list[Member]:
    """The last members of an archive: the devices, and `made` in /."""
    return [
        *(Member(name, stat.S_IFCHR | 0o666, device=device) for name, device in _DEVICES.items()),
        *(Member(name, stat.S_IFREG | 0o755, content) for name, content in made.items()),
        Member("TRAILER!!!", 0),
    ]


def write_members(some: Iterable[Member]) -> bytes:
    """In the `newc` format, owned by root."""
    parts = []
    for each in some:
        path, size = os.fsencode(each.name.lstrip("/")) + b"\0", len(each.content)
        mtime = each.mtime & 0xFFFFFFFF
        fields = (0, each.mode, 0, 0, 1, mtime, size, 0, 0, *each.device, len(path), 0)
        header = b"070701" + b"".join(b"%08x" % field for field in fields) + path
        parts += [header, bytes(-len(header) % 4), each.content, bytes(-size % 4)]
    return b"".join(parts)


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
