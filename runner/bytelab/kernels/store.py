"""The cache of built kernels, keyed by the source's content and the options asked for.

A build appears by one rename, so a folder that exists is a finished build.
"""

import hashlib
import os
import tempfile
from collections.abc import Mapping
from pathlib import Path

from bytelab.install.lab import cache_dir
from bytelab.kernels.kconfig import format_options

CODE = "vmlinux.o.gz"
WANTED = "wanted.config"


def store_dir() -> Path:
    return cache_dir() / "kernels"


def options_digest(options: Mapping[str, str]) -> str:
    return hashlib.sha256(format_options(options).encode()).hexdigest()[:16]


def build_dir(source_digest: str, options: Mapping[str, str]) -> Path:
    """Holds `bzImage` and `config`, as a `.#kernel-NAME` output does."""
    return store_dir() / "builds" / f"{source_digest[:16]}-{options_digest(options)}"


def images() -> list[Path]:
    return sorted(store_dir().glob("builds/*/bzImage"))


def note_rebuilt(image_sha256: str, build: Path) -> None:
    """Records which build came of the recipe of that image. It may have come out as another."""
    (store_dir() / "rebuilt").mkdir(exist_ok=True)
    (store_dir() / "rebuilt" / f"image-{image_sha256}").write_text(build.name)


def rebuilt(image_sha256: str) -> Path | None:
    note = store_dir() / "rebuilt" / f"image-{image_sha256}"
    build = store_dir() / "builds" / note.read_text() if note.is_file() else None
    return build if build and (build / "bzImage").is_file() else None


def publish(files: Mapping[str, bytes], folder: Path, replace: bool = False) -> None:
    """Needs no lock unless it is to `replace`: if another process is first, its folder stays."""
    folder.parent.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(prefix="staging.", dir=store_dir()) as temporary:
        staging = Path(temporary, "build")
        staging.mkdir()
        for name, content in files.items():
            with (staging / name).open("wb") as copy:
                copy.write(content)
                copy.flush()
                os.fsync(copy.fileno())
        if replace and folder.is_dir():
            folder.rename(Path(temporary, "outdated"))
        try:
            staging.rename(folder)
        except OSError:
            if not folder.is_dir():
                raise


def source_tags() -> dict[str, str]:
    """The digest of what the user gave (a source, a configuration or an image), by its tag."""
    return {tag.name: tag.read_text() for tag in sorted((store_dir() / "tags").glob("*"))}


def tag_source(tag: str, source_digest: str) -> None:
    staging = store_dir() / f"tag.{os.getpid()}"
    staging.write_text(source_digest)
    (store_dir() / "tags").mkdir(exist_ok=True)
    staging.replace(store_dir() / "tags" / tag)
