"""Unpacks a stranger's tar within fixed bounds, for bundles and compressed runs alike.

Only plain files are ever created, so no link can lead out of the folder.
"""

import contextlib
import gzip
import io
import lzma
import shutil
import tarfile
import zlib
from collections.abc import Callable, Iterator
from pathlib import Path

from bytelab.bundles import layout
from bytelab_analysis.errors import InputError
from bytelab_analysis.units import format_size

_NAME_MAX = 255
_READ_AHEAD = 64 << 10
_HEADER_BYTES = 8 << 10  # of one member, with a long name and padding
_MAX_PADDING = 1 << 20  # tar fills its last record with zeros
_BAD_STREAM = (gzip.BadGzipFile, zlib.error, lzma.LZMAError, EOFError)
_BAD_TAR = (tarfile.TarError, ValueError, RecursionError)


class Refused(Exception):
    """The message says what is wrong with an archive, as the rest of a sentence about it."""


class Tally:
    """Holds the members of one archive to the limits."""

    def __init__(self) -> None:
        self._bytes = self._members = 0
        self._entries: set[tuple[str, ...]] = set()

    def admit(self, name: str, size: int) -> None:
        parts = tuple(name.split("/"))
        odd = not name.isprintable() or "\\" in name
        if odd or any(part in ("", ".", "..") or len(part.encode()) > _NAME_MAX for part in parts):
            raise Refused(f"holds the unsafe name {name[:200]!r}")
        if len(parts) > layout.MAX_DEPTH or len(name.encode()) > layout.MAX_NAME_LENGTH:
            limits = f"{layout.MAX_DEPTH} levels and {layout.MAX_NAME_LENGTH:,} bytes"
            raise Refused(f"holds a name beyond the limit of {limits}: {name[:200]!r}")
        self._bytes += size
        self._members += 1
        self._entries.update(parts[:depth] for depth in range(1, len(parts) + 1))
        if size < 0 or self._bytes > layout.MAX_BYTES:
            raise Refused(f"unpacks to more than the limit of {format_size(layout.MAX_BYTES)}")
        if max(self._members, len(self._entries)) > layout.MAX_FILES:
            raise Refused(f"holds more than the limit of {layout.MAX_FILES:,} files and folders")


class _Rationed(io.RawIOBase):
    """tarfile reads a header of any announced size into memory, so reads must be granted."""

    def __init__(self, stream: io.BufferedIOBase) -> None:
        self._stream = stream
        self._allowance = _READ_AHEAD

    def grant(self, size: int) -> None:
        """Allows for a member of that size, and for the header after it."""
        self._allowance = min(self._allowance + _HEADER_BYTES, _READ_AHEAD) + size

    def read(self, size: int = -1) -> bytes:
        self._allowance -= size
        if self._allowance < 0:
            raise Refused("has a header of an absurd size")
        return self._stream.read(size)


class Unpacker:
    """Gives a tar's members in order. The caller chooses which to take, and under which names."""

    def __init__(self, stream: io.BufferedIOBase, folder: Path) -> None:
        self._stream, self._folder, self._tally = _Rationed(stream), folder, Tally()
        self._tar = tarfile.TarFile.open(fileobj=self._stream, mode="r|", encoding="utf-8")

    def __iter__(self) -> Iterator[tarfile.TarInfo]:
        return iter(self._tar)

    def take_file(self, member: tarfile.TarInfo, name: str) -> None:
        if not member.isfile() or member.issparse():
            raise Refused(f"holds {member.name[:200]!r}, which is not a plain file")
        self._admit(name, member.size)
        content = self._tar.extractfile(member)
        assert content
        try:
            (self._folder / name).parent.mkdir(parents=True, exist_ok=True)
            file = (self._folder / name).open("xb")
        except (FileExistsError, NotADirectoryError):
            raise Refused(f"holds {name!r} twice, or a file in place of its folder") from None
        with file:
            shutil.copyfileobj(content, file)

    def pass_folder(self, name: str) -> None:
        """A folder counts against the limits, but is made only when a file needs it."""
        self._admit(name, 0)

    def require_end(self) -> None:
        """Reads on to the compression's own checksum, and requires the zeros that end a tar.

        tarfile takes a header that is damaged or missing for the end of the archive.
        """
        self._stream.grant(_MAX_PADDING)
        assert self._tar.fileobj
        rest = self._tar.fileobj.read(_MAX_PADDING)
        if any(rest) or not tarfile.BLOCKSIZE <= len(rest) < _MAX_PADDING:
            raise tarfile.ReadError

    def _admit(self, name: str, size: int) -> None:
        if self._tar.pax_headers:  # tarfile keeps them all, and copies them into each member
            raise Refused("has a global header")
        self._tally.admit(name, size)
        self._stream.grant(size)


@contextlib.contextmanager
def unpacking(
    archive: Path, folder: Path, decompress: Callable[[Path], io.BufferedIOBase], if_damaged: str
) -> Iterator[Unpacker]:
    """A refusal in the block, or damage to the archive, becomes an InputError that names it."""
    try:
        stream = decompress(archive)
    except OSError as error:
        raise InputError(f"{archive}: {error.strerror}") from error
    try:
        with stream:
            yield Unpacker(stream, folder)
    except Refused as refusal:
        raise InputError(f"{archive} {refusal}") from None
    except (*_BAD_STREAM, *_BAD_TAR):
        raise InputError(f"{archive} {if_damaged}") from None
