"""A digest of the lab's sources: the same in a checkout and in an installed copy."""

import hashlib
import os
from collections.abc import Container, Iterator
from pathlib import Path

import bytelab_analysis
from bytelab.install import lab
from bytelab.install.first_use import BUILD_INPUTS
from bytelab_analysis.files.digests import file_sha256

_PACKAGES = ("runner/bytelab", "analysis/bytelab_analysis")
# Saved runs hold digests of these in this order. One that an older commit lacks adds nothing.
_CARRIED = sorted([*BUILD_INPUTS, "environments", "flake.lock", "kernels"])


def source_fingerprint() -> str:
    """This copy's digest tells sets of uncommitted changes apart, which a revision cannot."""
    runner, analysis = Path(__file__).parents[1], Path(bytelab_analysis.__file__).parent
    return _digest([runner, analysis, *(lab.source_root() / name for name in _CARRIED)])


def tree_fingerprint(root: Path, only: Container[Path] | None = None) -> str:
    """Returns the digest that a copy of that checkout, or of `only` those files, would have."""
    return _digest([root / name for name in (*_PACKAGES, *_CARRIED)], only)


def _digest(tops: list[Path], only: Container[Path] | None = None) -> str:
    digest = hashlib.sha256()
    for top in tops:
        above = len(os.path.join(top.parent, "")) if top.parent.parts else 0
        for file in _sources(top):
            if only is not None and file not in only:
                continue
            digest.update(os.fsencode(str(file)[above:]))
            digest.update(bytes.fromhex(file_sha256(file)))
    return digest.hexdigest()


def _sources(path: Path) -> Iterator[Path]:
    """Lists files, but not caches, editors' files or the sources that a package carries."""
    if path.is_file():
        yield path
    elif path.is_dir():
        for entry in sorted(os.scandir(path), key=lambda entry: entry.name):
            if entry.name.startswith((".", "__pycache__")) or entry.name.endswith("~"):
                continue
            if entry.is_file():
                yield path / entry.name
            elif entry.is_dir() and not os.path.samefile(entry, lab.source_root()):
                yield from _sources(path / entry.name)
