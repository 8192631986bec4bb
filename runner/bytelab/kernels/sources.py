"""Kernel sources that come as tarballs."""

import subprocess
from pathlib import Path

from bytelab_analysis.errors import InputError

LANDMARKS = ("Kconfig", "Makefile", "arch/x86/Kconfig")


def packaged_source(version: str) -> Path:
    """Where Debian's linux-source package puts that series."""
    return Path(f"/usr/src/linux-source-{version}.tar.xz")


def unpack(tarball: Path, folder: Path) -> Path:
    """Unpack into an empty folder, and return the top of the tree."""
    tar = subprocess.run(
        ["tar", "--extract", "--no-same-owner", "--file", tarball.absolute(), "-C", folder],
        capture_output=True,
        text=True,
        errors="replace",
    )
    if tar.returncode != 0:
        reason = tar.stderr.strip().partition("\n")[0]
        raise InputError(f"{tarball}: cannot unpack it ({reason}); give a Linux tarball or tree")
    for tree in (folder, *folder.iterdir()):
        if all((tree / name).is_file() for name in LANDMARKS):
            return tree
    raise InputError(f"{tarball}: it holds no Linux source; give a Linux tarball or tree")
