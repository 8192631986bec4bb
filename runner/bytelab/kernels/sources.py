"""Kernel sources that come as tarballs."""

import os
import subprocess
import tarfile
from collections.abc import Collection, Iterator
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

from bytelab.kernels.recipe import Base
from bytelab_analysis.errors import InputError
from bytelab_analysis.files.digests import file_sha256

LANDMARKS = ("Kconfig", "Makefile", "arch/x86/Kconfig")


def packaged_source(version: str) -> Path:
    """Where Debian's linux-source package puts that series."""
    return Path(f"/usr/src/linux-source-{version}.tar.xz")


def as_base(tarball: Path) -> Base:
    """It names a Debian package if it is that package's file, or a copy of it."""
    base = Base(tarball=tarball.name, sha256=file_sha256(tarball))
    package = tarball.name.removesuffix(".tar.xz")
    packaged = packaged_source(package.removeprefix("linux-source-"))
    with suppress(OSError, subprocess.CalledProcessError):
        if packaged == tarball or file_sha256(packaged) == base.sha256:
            query = ["dpkg-query", "--show", "--showformat=${Version}", "--", package]
            version = subprocess.check_output(query, stderr=subprocess.DEVNULL, text=True)
            return replace(base, package=package, package_version=version) if version else base
    return base


def members(
    tarball: Path, wanted: Collection[str] | None = None
) -> Iterator[tuple[str, tarfile.TarInfo, bytes]]:
    """Each file and link of a packaged source, by its path in the tree, with its content."""
    with tarfile.open(tarball) as archive:
        for member in archive:
            name = member.name.partition("/")[2]
            if wanted is not None and name not in wanted:
                continue
            if member.issym():
                yield name, member, os.fsencode(member.linkname)
            elif file := archive.extractfile(member):
                yield name, member, file.read()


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
