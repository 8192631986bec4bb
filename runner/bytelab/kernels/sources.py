"""Kernel sources, as tarballs or trees: their content's digest, and a private copy to build."""

import hashlib
import os
import subprocess
from collections.abc import Iterable, Iterator
from pathlib import Path

from bytelab_analysis.errors import InputError
from bytelab_analysis.files.digests import file_sha256

_LANDMARKS = ("Kconfig", "Makefile", "arch/x86/Kconfig")


def packaged_source(version: str) -> Path:
    """Where Debian's linux-source package puts that series."""
    return Path(f"/usr/src/linux-source-{version}.tar.xz")


def source_digest(source: Path) -> str:
    if not source.is_dir():
        return file_sha256(source)
    return _tree_digest((name, *_read(source / name)) for name in _source_files(source))


def _tree_digest(files: Iterable[tuple[str, str, bytes]]) -> str:
    digest = hashlib.sha256()
    for name, kind, content in files:
        digest.update(b"%b\0%b %d\0" % (os.fsencode(name), kind.encode(), len(content)))
        digest.update(content)
    return digest.hexdigest()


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
        if _is_linux(tree):
            return tree
    raise InputError(f"{tarball}: it holds no Linux source; give a Linux tarball or tree")


def mirror(tree: Path, copy: Path) -> str:
    """Make `copy` equal to `tree`, touching only what differs, so make rebuilds just that.

    Returns the digest of what was copied.
    """
    names = _source_files(tree)
    for stale in set(_walk(copy)).difference(names):
        (copy / stale).unlink()
    return _tree_digest((name, *_copy(tree / name, copy / name)) for name in names)


def _copy(source: Path, target: Path) -> tuple[str, bytes]:
    kind, content = _read(source)
    if os.path.lexists(target) and not _is_folder(target):
        if _read(target) == (kind, content):
            return kind, content
        target.unlink()
    target.parent.mkdir(parents=True, exist_ok=True)
    if kind == "link":
        target.symlink_to(os.fsdecode(content))
    else:
        target.write_bytes(content)
        target.chmod(0o755 if kind == "program" else 0o644)
    return kind, content


def _is_linux(tree: Path) -> bool:
    return all((tree / name).is_file() for name in _LANDMARKS)


def _is_folder(path: Path) -> bool:
    return path.is_dir() and not path.is_symlink()


def _source_files(tree: Path) -> list[str]:
    """Every file, less what git ignores: a developer's tree may hold a build of its own."""
    if not _is_linux(tree):
        raise InputError(f"{tree}: not the top of a Linux tree, which has {', '.join(_LANDMARKS)}")
    if not (tree / ".git").exists():
        return sorted(_walk(tree))
    git = subprocess.run(
        ["git", "-C", tree, "ls-files", "-z", "--cached", "--others", "--exclude-standard"],
        capture_output=True,
    )
    if git.returncode != 0:
        raise InputError(f"{tree}: git cannot list its files: {os.fsdecode(git.stderr).strip()}")
    listed = {os.fsdecode(name) for name in git.stdout.split(b"\0")}
    return sorted(n for n in listed if os.path.lexists(tree / n) and not _is_folder(tree / n))


def _walk(tree: Path) -> Iterator[str]:
    for folder, subfolders, files in os.walk(tree):
        links = [name for name in subfolders if Path(folder, name).is_symlink()]
        for name in files + links:
            yield str(Path(folder, name).relative_to(tree))


def _read(path: Path) -> tuple[str, bytes]:
    if path.is_symlink():
        return "link", os.fsencode(path.readlink())
    return "program" if path.stat().st_mode & 0o100 else "file", path.read_bytes()
