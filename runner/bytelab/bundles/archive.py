"""Writes a folder as a bundle, and unpacks one within fixed bounds."""

import gzip
import io
import shutil
import tarfile
import zlib
from collections.abc import Callable
from pathlib import Path
from typing import IO

import msgspec

from bytelab.bundles import layout
from bytelab_analysis.errors import InputError
from bytelab_analysis.files.digests import file_sha256
from bytelab_analysis.units import format_size

_MAX_INDEX_BYTES = 1 << 20
_REPACKED = "if it was decompressed or packed again on its way, unpack it and name the folder"
_NAME_MAX = 255
_READ_AHEAD = 64 << 10
_HEADER_BYTES = 8 << 10  # of one member, with a long name and padding


class _Refused(Exception):
    """What is wrong with a bundle, as the rest of a sentence about it."""


def write_archive(folder: Path, out: Path, label: Path | None = None) -> None:
    """Adds the checksums. The same files give the same bytes: no owner and no time is stored."""
    checksums = "".join(f"{file_sha256(folder / name)}  {name}\n" for name in _names(folder))
    (folder / layout.CHECKSUMS).write_text(checksums, encoding="utf-8")
    names = sorted(_names(folder), key=lambda name: (name != layout.INDEX, _in_closure(name)))
    tally = _Tally()
    try:
        for name in names:
            if not _in_closure(name):
                tally.admit(name, (folder / name).stat().st_size)
    except _Refused as refusal:
        raise InputError(f"{label or out} would be refused by replay: it {refusal}") from None

    with (
        out.open("xb") as raw,
        gzip.GzipFile("", "wb", 6, raw, mtime=0) as compressed,
        tarfile.open(fileobj=compressed, mode="w|", encoding="utf-8") as archive,
    ):
        for name in names:
            member = tarfile.TarInfo(f"{layout.TOP}/{name}")
            member.size = (folder / name).stat().st_size
            with (folder / name).open("rb") as content:
                archive.addfile(member, content)


def unpack(bundle: Path, folder: Path) -> None:
    """Into an empty folder. Only plain files are ever created, so no link can lead out of it."""
    try:
        raw = bundle.open("rb")
    except OSError as error:
        raise InputError(f"{bundle}: {error.strerror}") from error
    try:
        with raw, gzip.GzipFile(fileobj=raw) as stream:
            _extract(_Rationed(stream), folder)
        _verify(folder, lambda name: name != layout.CHECKSUMS)
    except _Refused as refusal:
        raise InputError(f"{bundle} {refusal}") from None
    except (tarfile.TarError, gzip.BadGzipFile, zlib.error, EOFError, ValueError, RecursionError):
        problem = "is not a bundle, or is cut short or damaged"
        raise InputError(f"{bundle} {problem}; {_REPACKED}") from None


def verify_unpacked(folder: Path) -> None:
    """Holds a bundle that the user unpacked to its checksums."""
    try:
        _require_known_format(folder / layout.INDEX)
        _verify(folder, _is_evidence)
    except _Refused as refusal:
        raise InputError(f"{folder} {refusal}; unpack the bundle again") from None


def _is_evidence(name: str) -> bool:
    """Whether the lab would read such a file. Notes and a file manager's droppings do no harm."""
    read = name.startswith((f"{layout.RUN}/", "source/")) and "/." not in name
    return read and not name.startswith(f"{layout.RUN}/report/")


class _Rationed(io.RawIOBase):
    """tarfile reads a header of any announced size into memory, so reads must be granted."""

    def __init__(self, stream: gzip.GzipFile) -> None:
        self._stream = stream
        self.allowance = _READ_AHEAD

    def read(self, size: int = -1) -> bytes:
        self.allowance -= size
        if self.allowance < 0:
            raise _Refused("has a header of an absurd size")
        return self._stream.read(size)


class _Tally:
    """Holds the members of one bundle to the limits."""

    def __init__(self) -> None:
        self._bytes = 0
        self._entries: set[tuple[str, ...]] = set()

    def admit(self, name: str, size: int) -> None:
        parts = tuple(name.split("/"))
        odd = not name.isprintable() or "\\" in name
        if odd or any(part in ("", ".", "..") or len(part.encode()) > _NAME_MAX for part in parts):
            raise _Refused(f"holds the unsafe name {name[:200]!r}")
        if len(parts) > layout.MAX_DEPTH or len(name.encode()) > layout.MAX_NAME_LENGTH:
            limits = f"{layout.MAX_DEPTH} levels and {layout.MAX_NAME_LENGTH:,} bytes"
            raise _Refused(f"holds a name beyond the limit of {limits}: {name[:200]!r}")
        self._bytes += size
        self._entries.update(parts[:depth] for depth in range(1, len(parts) + 1))
        if size < 0 or self._bytes > layout.MAX_BYTES:
            raise _Refused(f"unpacks to more than the limit of {format_size(layout.MAX_BYTES)}")
        if len(self._entries) > layout.MAX_FILES:
            raise _Refused(f"holds more than the limit of {layout.MAX_FILES:,} files and folders")


def _extract(stream: _Rationed, folder: Path) -> None:
    tally = _Tally()
    with tarfile.open(fileobj=stream, mode="r|", encoding="utf-8") as archive:
        for place, member in enumerate(archive):
            top, _, name = member.name.partition("/")
            if place == 0 and (top, name) != (layout.TOP, layout.INDEX):
                problem = f"is not a bundle: it does not begin with {layout.INDEX}"
                raise _Refused(f"{problem}; {_REPACKED}")
            if top != layout.TOP:
                raise _Refused(f"holds {member.name[:200]!r}, which is outside its folder")
            if _in_closure(name):
                return
            if not member.isfile() or member.issparse() or archive.pax_headers:
                raise _Refused(f"holds {member.name[:200]!r}, which is not a plain file")
            tally.admit(name, member.size)
            stream.allowance = min(stream.allowance + _HEADER_BYTES, _READ_AHEAD) + member.size
            content = archive.extractfile(member)
            assert content
            _create(folder, name, content)
            if place == 0:
                _require_known_format(folder / name)


def _create(folder: Path, name: str, content: IO[bytes]) -> None:
    try:
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        file = (folder / name).open("xb")
    except (FileExistsError, NotADirectoryError):
        raise _Refused(f"holds {name!r} twice, or a file in place of its folder") from None
    with file:
        shutil.copyfileobj(content, file)


class _Versioned(msgspec.Struct):
    format: int


def _require_known_format(index: Path) -> None:
    try:
        with index.open("rb") as file:
            version = msgspec.json.decode(file.read(_MAX_INDEX_BYTES), type=_Versioned).format
    except (FileNotFoundError, msgspec.MsgspecError, UnicodeError):
        version = 0
    if version > layout.FORMAT:
        raise _Refused(
            f"has bundle format {version}, and this bytelab reads up to {layout.FORMAT}; upgrade it"
        )
    if version < 1:
        raise _Refused(f"is damaged: its {layout.INDEX} has no format version")


def _verify(folder: Path, needs_checksum: Callable[[str], bool]) -> None:
    if not (folder / layout.CHECKSUMS).is_file():
        raise _Refused(f"is cut short or damaged: it has no {layout.CHECKSUMS}")
    present = set(_names(folder))
    with (folder / layout.CHECKSUMS).open(encoding="utf-8", errors="replace") as file:
        while line := file.readline(2 * layout.MAX_NAME_LENGTH):
            checksum, _, name = line.rstrip("\n").partition("  ")
            if _in_closure(name):
                continue
            if name not in present or file_sha256(folder / name) != checksum:
                raise _Refused(f"is damaged: {name!r} is missing or does not match its checksum")
            present.remove(name)
    if unlisted := sorted(filter(needs_checksum, present)):
        raise _Refused(f"is damaged: {unlisted[0]!r} has no checksum")


def _in_closure(name: str) -> bool:
    return name.startswith(f"{layout.CLOSURE}/")


def _names(folder: Path) -> list[str]:
    return sorted(str(path.relative_to(folder)) for path in folder.rglob("*") if path.is_file())
