"""The cache of built kernels, keyed by the source's content and the options asked for.

A build appears by one rename, so a folder that exists is a finished build.
"""

import hashlib
import os
import shutil
from collections.abc import Mapping
from pathlib import Path

from bytelab.kernels.kbuild import IMAGE
from bytelab.kernels.kconfig import format_options
from bytelab.lab import cache_dir


def store_dir() -> Path:
    return cache_dir() / "kernels"


def options_digest(options: Mapping[str, str]) -> str:
    return hashlib.sha256(format_options(options).encode()).hexdigest()[:16]


def build_dir(source_digest: str, options: Mapping[str, str]) -> Path:
    """Holds `bzImage` and `config`, as a `.#kernel-NAME` output does."""
    return store_dir() / "builds" / f"{source_digest[:16]}-{options_digest(options)}"


def publish(objects: Path, folder: Path) -> None:
    """Keep what is needed of a finished object tree."""
    staging = store_dir() / "staging"
    staging.mkdir(parents=True, exist_ok=True)
    for built, name in ((IMAGE, "bzImage"), (".config", "config")):
        with (objects / built).open("rb") as source, (staging / name).open("wb") as copy:
            shutil.copyfileobj(source, copy)
            copy.flush()
            os.fsync(copy.fileno())
    folder.parent.mkdir(exist_ok=True)
    staging.rename(folder)


def source_tags() -> dict[str, str]:
    """The digest of each source that was given with `--source`, by the tag that names it."""
    return {tag.name: tag.read_text() for tag in sorted((store_dir() / "tags").glob("*"))}


def tag_source(tag: str, source_digest: str) -> None:
    staging = store_dir() / f"tag.{os.getpid()}"
    staging.write_text(source_digest)
    (store_dir() / "tags").mkdir(exist_ok=True)
    staging.replace(store_dir() / "tags" / tag)
