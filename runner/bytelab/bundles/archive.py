"""Writes a folder as a bundle, unpacks one, and verifies its checksums."""

import gzip
import tarfile
from collections.abc import Callable
from pathlib import Path

import msgspec

from bytelab.bundles import layout
from bytelab.bundles.unpacking import Refused, Tally, unpacking
from bytelab_analysis.errors import InputError
from bytelab_analysis.files.digests import file_sha256

_MAX_INDEX_BYTES = 1 << 20
_REPACKED = "if it was decompressed or packed again on its way, unpack it and name the folder"


def write_archive(folder: Path, out: Path, label: Path | None = None) -> None:
    """Adds the checksums. The same files give the same bytes: no owner and no time is stored."""
    checksums = "".join(f"{file_sha256(folder / name)}  {name}\n" for name in _names(folder))
    (folder / layout.CHECKSUMS).write_text(checksums, encoding="utf-8")
    names = sorted(_names(folder), key=lambda name: (name != layout.INDEX, _in_closure(name)))
    tally = Tally()
    try:
        for name in names:
            if not _in_closure(name):
                tally.admit(name, (folder / name).stat().st_size)
    except Refused as refusal:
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
    """Unpacks all but the closure into an empty folder, and holds it to its checksums."""
    if_damaged = f"is not a bundle, or is cut short or damaged; {_REPACKED}"
    with unpacking(bundle, folder, gzip.GzipFile, if_damaged) as members:
        for place, member in enumerate(members):
            top, _, name = member.name.partition("/")
            if place == 0 and (top, name) != (layout.TOP, layout.INDEX):
                problem = f"is not a bundle: it does not begin with {layout.INDEX}"
                raise Refused(f"{problem}; {_REPACKED}")
            if top != layout.TOP:
                raise Refused(f"holds {member.name[:200]!r}, which is outside its folder")
            if _in_closure(name):
                break
            members.take_file(member, name)
            if place == 0:
                _require_known_format(folder / name)
        _verify(folder, lambda name: name != layout.CHECKSUMS)


def verify_unpacked(folder: Path) -> None:
    """Holds a bundle that the user unpacked to its checksums."""
    try:
        _require_known_format(folder / layout.INDEX)
        _verify(folder, _is_evidence)
    except Refused as refusal:
        raise InputError(f"{folder} {refusal}; unpack the bundle again") from None


def _is_evidence(name: str) -> bool:
    """Whether the lab would read such a file. Notes and a file manager's droppings do no harm."""
    folders = (layout.RUN, "source", layout.FILES, layout.KERNELS, "gate")
    read = name == layout.FILES_INDEX or (name.split("/")[0] in folders and "/." not in name)
    return read and not name.startswith(f"{layout.RUN}/report/")


class _Versioned(msgspec.Struct):
    format: int


def _require_known_format(index: Path) -> None:
    try:
        with index.open("rb") as file:
            version = msgspec.json.decode(file.read(_MAX_INDEX_BYTES), type=_Versioned).format
    except (FileNotFoundError, msgspec.MsgspecError, UnicodeError):
        version = 0
    if version > layout.FORMAT:
        raise Refused(
            f"has bundle format {version}, and this bytelab reads up to {layout.FORMAT}; upgrade it"
        )
    if version < 1:
        raise Refused(f"is damaged: its {layout.INDEX} has no format version")


def _verify(folder: Path, needs_checksum: Callable[[str], bool]) -> None:
    if not (folder / layout.CHECKSUMS).is_file():
        raise Refused(f"is cut short or damaged: it has no {layout.CHECKSUMS}")
    present = set(_names(folder))
    with (folder / layout.CHECKSUMS).open(encoding="utf-8", errors="replace") as file:
        while line := file.readline(2 * layout.MAX_NAME_LENGTH):
            checksum, _, name = line.rstrip("\n").partition("  ")
            if _in_closure(name):
                continue
            if name not in present or file_sha256(folder / name) != checksum:
                raise Refused(f"is damaged: {name!r} is missing or does not match its checksum")
            present.remove(name)
    if unlisted := sorted(filter(needs_checksum, present)):
        raise Refused(f"is damaged: {unlisted[0]!r} has no checksum")


def _in_closure(name: str) -> bool:
    return name.startswith(f"{layout.CLOSURE}/")


def _names(folder: Path) -> list[str]:
    return sorted(str(path.relative_to(folder)) for path in folder.rglob("*") if path.is_file())
