"""The folder that holds a replay's carried files, until the replay is over."""

import contextlib
import os
import re
import tempfile
from pathlib import Path

from bytelab.install import lab
from bytelab.privacy.files import REPLAYS
from bytelab_analysis.errors import InputError

_PLAIN = re.compile(r"[\w/.+-]+", re.ASCII)  # it stands unquoted in scripts and in search paths


def make_private_folder() -> Path:
    """Only its owner can enter it. It outlives an interruption, for `resume`."""
    for parent in _parents():
        with contextlib.suppress(OSError):
            if not os.statvfs(parent).f_flag & os.ST_NOEXEC:
                return Path(tempfile.mkdtemp(prefix=REPLAYS, dir=parent))
    raise InputError("no folder can hold the bundle's programs; set XDG_CACHE_HOME to a plain path")


def find_private_folder(name: str) -> Path | None:
    """`name` comes from a run, so it can only choose among this user's own such folders."""
    for parent in _parents() if re.fullmatch(rf"{REPLAYS}\w+", name) else []:
        folder = parent / name
        if folder.is_dir() and not folder.is_symlink() and folder.stat().st_uid == os.getuid():
            return folder
    return None


def _parents() -> list[Path]:
    folders = (folder.resolve() for folder in (lab.cache_dir(), Path("/var/tmp"), Path("/tmp")))
    return [folder for folder in folders if _PLAIN.fullmatch(str(folder))]
