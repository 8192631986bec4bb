"""The one way in for a run that the user names: a run directory, a bundle or an unpacked bundle."""

import contextlib
import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from pathlib import Path

from bytelab.bundles import layout
from bytelab.bundles.archive import unpack, verify_unpacked
from bytelab.execute.workspace import open_workspace
from bytelab_analysis.errors import InputError, writing
from bytelab_analysis.rundir import MANIFEST, Run, load_run

_ARCHIVE_SUFFIX = re.compile(r"(\.tar\.gz|\.tgz|\.tar)$")


@dataclass(frozen=True)
class Opened:
    run: Run
    bundle: Path | None  # the folder that holds the bundle's files; None for a plain run


@contextlib.contextmanager
def open_run(path: Path) -> Iterator[Run]:
    """A bundle's checksums are verified, and its files last until the block ends."""
    with open_run_or_bundle(path) as opened:
        yield opened.run


@contextlib.contextmanager
def open_runs(paths: Iterable[Path]) -> Iterator[list[Run]]:
    with contextlib.ExitStack() as stack:
        yield [stack.enter_context(open_run(path)) for path in paths]


@contextlib.contextmanager
def open_run_or_bundle(path: Path) -> Iterator[Opened]:
    if path.is_dir():
        if bundle := _unpacked_bundle(path):
            verify_unpacked(bundle)
        yield Opened(load_run(bundle / layout.RUN if bundle else path), bundle)
        return
    if not path.exists():
        raise InputError(f"{path} is not a run directory or a bundle: it does not exist")
    if (path.parent / MANIFEST).is_file() and path.suffix in (".json", ".jsonl"):
        raise InputError(f"{path} is one file of a run; name its folder, {path.parent}")
    with open_workspace() as space:
        bundle = space.path / layout.TOP
        with writing(space.path.parent):
            bundle.mkdir()
            unpack(path, bundle)
        if not (bundle / layout.RUN).is_dir():
            raise InputError(f"{path} is damaged: it holds no run")
        # Reports name a run after its folder.
        run = space.path / "named" / (_ARCHIVE_SUFFIX.sub("", path.name).lstrip(".") or layout.RUN)
        run.parent.mkdir()
        (bundle / layout.RUN).rename(run)
        try:
            yield Opened(load_run(run), bundle)
        except InputError as error:
            raise InputError(str(error).replace(str(run), str(path))) from error


def require_run_directory(path: Path) -> None:
    """For a command that adds to a run, which would break a bundle's checksums."""
    if path.is_file() or (path.is_dir() and _unpacked_bundle(path)):
        with open_run(path):
            raise InputError(
                f"{path} is a bundle, which cannot be added to; "
                "`bytelab replay` runs its whole plan again"
            )


def _unpacked_bundle(path: Path) -> Path | None:
    """`path` may be the bundle's folder, its run, or the folder in which it was unpacked."""
    if (path / MANIFEST).exists():
        folders = [path.resolve().parent] if path.resolve().name == layout.RUN else []
    else:
        folders = [path, path / layout.TOP]
    return next(filter(_is_bundle, folders), None)


def _is_bundle(folder: Path) -> bool:
    """Two signs, so that it is known with one file gone, and a project's bundle.json is not it."""
    files = sum((folder / name).is_file() for name in (layout.INDEX, layout.CHECKSUMS))
    readme = folder / layout.README
    ours = readme.is_file() and readme.read_bytes().startswith(layout.README_START.encode())
    return files + ours >= 2
