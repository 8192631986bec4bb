"""Opens whatever the user names as a run: a directory, a compressed run or a bundle."""

import contextlib
import re
import shlex
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from pathlib import Path

from bytelab.bundles import layout
from bytelab.bundles.archive import unpack, verify_unpacked
from bytelab.bundles.compressed import is_compressed_run, unpack_run
from bytelab.execute.workspace import open_workspace
from bytelab_analysis.errors import InputError, writing
from bytelab_analysis.rundir import MANIFEST, Run, load_run

_ARCHIVE_SUFFIX = re.compile(r"(\.tar\.gz|\.tgz|\.tar)$")


@dataclass(frozen=True)
class Opened:
    run: Run
    bundle: Path | None  # the folder that holds the bundle's files, if the run came in one


@contextlib.contextmanager
def open_run(path: Path) -> Iterator[Run]:
    """An archive is verified as it is unpacked, and its files last until the block ends."""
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
        with writing(space.path.parent):
            if is_compressed_run(path):
                run, bundle = unpack_run(path, space.path), None
            else:
                run, bundle = _unpack_bundle(path, space.path)
        try:
            yield Opened(load_run(run), bundle)
        except InputError as error:
            raise InputError(str(error).replace(str(run), str(path))) from error


def require_run_directory(path: Path) -> None:
    """Refuses an archive, for a command that adds to a run. A bundle's checksums would break."""
    if path.is_file() or (path.is_dir() and _unpacked_bundle(path)):
        with open_run_or_bundle(path) as opened:
            bundle, name = opened.bundle, opened.run.name
        if bundle:
            raise InputError(
                f"{path} is a bundle, which cannot be added to; "
                "`bytelab replay` runs its whole plan again"
            )
        raise InputError(
            f"{path} is a compressed run, which cannot be added to; unpack it with "
            f"`tar -xf {shlex.quote(str(path))}`, and name the folder {shlex.quote(name)}"
        )


def _unpack_bundle(path: Path, folder: Path) -> tuple[Path, Path]:
    """Returns the run directory, and the folder of the bundle's other files."""
    bundle = folder / layout.TOP
    bundle.mkdir()
    unpack(path, bundle)
    if not (bundle / layout.RUN).is_dir():
        raise InputError(f"{path} is damaged: it holds no run")
    # Reports name a run after its folder.
    run = folder / "named" / (_ARCHIVE_SUFFIX.sub("", path.name).lstrip(".") or layout.RUN)
    run.parent.mkdir()
    return (bundle / layout.RUN).rename(run), bundle


def _unpacked_bundle(path: Path) -> Path | None:
    """`path` may be the bundle's folder, its run, or the folder in which it was unpacked."""
    if (path / MANIFEST).exists():
        folders = [path.resolve().parent] if path.resolve().name == layout.RUN else []
    else:
        folders = [path, path / layout.TOP]
    return next(filter(_is_bundle, folders), None)


def _is_bundle(folder: Path) -> bool:
    """Two of three signs tell a bundle that lost a file from a project with a bundle.json."""
    files = sum((folder / name).is_file() for name in (layout.INDEX, layout.CHECKSUMS))
    readme = folder / layout.README
    ours = readme.is_file() and readme.read_bytes().startswith(layout.README_START.encode())
    return files + ours >= 2
