"""A digest of the lab's sources: the same in a checkout and in an installed copy."""

import hashlib
import os
from collections.abc import Container, Iterator
from pathlib import Path

import bytelab_analysis
from bytelab.install import lab
from bytelab_analysis.files.digests import file_sha256

_PACKAGES = ("runner/bytelab", "analysis/bytelab_analysis")
_BUILD_INPUTS = (
    "Cargo.lock",
    "Cargo.toml",
    "Makefile",
    "flake.lock",
    "kernels",
    "tools",
    "workloads",
)


def source_fingerprint() -> str:
    """Tells two sets of uncommitted changes apart, which a revision cannot."""
    runner, analysis = Path(__file__).parents[1], Path(bytelab_analysis.__file__).parent
    return _digest([runner, analysis, *(lab.source_root() / name for name in _BUILD_INPUTS)])


def tree_fingerprint(root: Path, only: Container[Path] | None = None) -> str:
    """What source_fingerprint() gives in a copy of that checkout, or of `only` those files."""
    return _digest([root / name for name in (*_PACKAGES, *_BUILD_INPUTS)], only)


def _digest(tops: list[Path], only: Container[Path] | None = None) -> str:
    digest = hashlib.sha256()
    for top in tops:
        for file in _sources(top):
            if only is not None and file not in only:
                continue
            digest.update(os.fsencode(file.relative_to(top.parent)))
            digest.update(bytes.fromhex(file_sha256(file)))
    return digest.hexdigest()


def _sources(path: Path) -> Iterator[Path]:
    """Without caches, editors' files, and the build inputs that an installed package carries."""
    if path.is_file():
        yield path
    elif path.is_dir():
        for child in sorted(path.iterdir()):
            left_over = child.name.startswith((".", "__pycache__")) or child.name.endswith("~")
            if not left_over and child.resolve() != lab.source_root():
                yield from _sources(child)
