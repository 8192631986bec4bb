"""The lab's private copy of a tree, which is what gets compiled."""

import os
import shutil
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path

import msgspec

from bytelab.kernels.recovery import boot_id
from bytelab.kernels.snapshot import LINK, PROGRAM, Snapshot, hash_folder
from bytelab_analysis.errors import InputError

# Lists the copy's files. It is absent while they change, and trusted only until the machine
# restarts, since a power cut may lose files that were written before it.
_RECORD = ".bytelab-mirror"


def mirror(snapshot: Snapshot, copy: Path) -> None:
    """Makes `copy` equal to the snapshot, touching only what differs, so make redoes just that."""
    copy.mkdir(parents=True, exist_ok=True)
    present = _recorded(copy)
    (copy / _RECORD).unlink(missing_ok=True)
    if present is None:
        present = hash_folder(copy, snapshot.algorithm)
    for name, _ in present.items() - snapshot.files.items():
        (copy / name).unlink(missing_ok=True)
    missing = [name for name, entry in snapshot.files.items() if present.get(name) != entry]
    write_out(snapshot, missing, copy)
    listing = "\0".join(f"{entry}\t{name}" for name, entry in snapshot.files.items())
    (copy / _RECORD).write_bytes(msgspec.msgpack.encode((boot_id(), os.fsencode(listing))))


def write_out(snapshot: Snapshot, names: Iterable[str], copy: Path) -> None:
    for name, content in snapshot.read(names):
        _write(copy, name, snapshot.files[name].split()[0], content)


def _recorded(copy: Path) -> dict[str, str] | None:
    with suppress(OSError, msgspec.DecodeError):
        record = (copy / _RECORD).read_bytes()
        boot, listing = msgspec.msgpack.decode(record, type=tuple[str, bytes])
        if boot == boot_id():
            rows = (row.partition("\t") for row in os.fsdecode(listing).split("\0"))
            return {name: entry for entry, _, name in rows}
    return None


def _write(copy: Path, name: str, mode: str, content: bytes) -> None:
    target = copy / name
    # Git can store a path through `..` or a link, though it would never check one out.
    if os.path.realpath(target) != os.path.join(os.path.realpath(copy), name):
        raise InputError(f"the source has a file outside its own tree: {name!r}")
    if target.is_dir():  # its files are gone, and a file takes its name
        shutil.rmtree(target)
    target.parent.mkdir(parents=True, exist_ok=True)
    if mode == LINK:
        target.symlink_to(os.fsdecode(content))
    else:
        target.write_bytes(content)
        target.chmod(0o755 if mode == PROGRAM else 0o644)
