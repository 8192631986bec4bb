"""Unpacks a compressed run, which is what `tar -caf NAME.tar.xz NAME` makes of a run directory."""

import contextlib
import lzma
from pathlib import Path

from bytelab.bundles.unpacking import Refused, unpacking
from bytelab_analysis.rundir import COMPRESSED, MANIFEST

_GZIP, _XZ = b"\x1f\x8b", b"\xfd7zXZ\0"
_RECIPE = f"make one with `tar -caf NAME{COMPRESSED} NAME`, in the folder that holds the run NAME"


def is_compressed_run(path: Path) -> bool:
    """The first bytes decide, since a bundle may have any name. Failing those, the name does."""
    start = b""
    if path.is_file():  # what is read from a pipe would be lost
        with contextlib.suppress(OSError), path.open("rb") as file:
            start = file.read(len(_XZ))
    return start == _XZ or (path.name.endswith(COMPRESSED) and not start.startswith(_GZIP))


def unpack_run(archive: Path, folder: Path) -> Path:
    """Returns the run directory, which is in `folder` under the name that it was packed with."""
    if_damaged = f"is not a compressed run, or is cut short or damaged; {_RECIPE}"
    run_name = ""
    with unpacking(archive, folder, lzma.LZMAFile, if_damaged) as members:
        for member in members:
            name = member.name.removeprefix("./")
            top = name.partition("/")[0]
            run_name = run_name or top
            if top != run_name or name == ".":
                raise Refused(f"holds {name[:200]!r}, which is outside a run's folder; {_RECIPE}")
            if member.isdir():
                members.pass_folder(name)
            else:
                members.take_file(member, name)
        members.require_end()
        if not (folder / run_name / MANIFEST).is_file():
            missing = str(Path(run_name, MANIFEST))
            raise Refused(f"is not a compressed run: it has no {missing!r}; {_RECIPE}")
    return folder / run_name
