"""Opens another tool's file as a run, for the commands that take such files beside runs."""

import contextlib
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

from bytelab.bundles.reading import open_run
from bytelab.execute.workspace import open_workspace
from bytelab.install import lab
from bytelab.privacy import scrubber
from bytelab_analysis.importing import import_files
from bytelab_analysis.rundir import MANIFEST, PLAN, SAMPLES, Run, load_run

_ARCHIVE_ENDINGS = (".tar", ".tgz", ".gz", ".xz")
_ARCHIVE_STARTS = (b"\x1f\x8b", b"\xfd7zXZ")


@contextlib.contextmanager
def open_run_or_file(path: Path) -> Iterator[Run]:
    """A file is imported into a run that lasts until the block ends. That run has no date."""
    if not _is_foreign(path):
        with open_run(path) as run:
            yield run
        return
    with open_workspace() as space:
        out = space.path / "imported"
        import_files([path], out, {}, lab.tool_path(), scrubber())
        yield replace(load_run(out), path=path, manifest={"finished": ""})


def _is_foreign(path: Path) -> bool:
    """A pipe is judged by its name alone, since what is read from it would be lost."""
    if not path.exists() or path.is_dir() or path.name.endswith(_ARCHIVE_ENDINGS):
        return False
    if path.name in (MANIFEST, PLAN, SAMPLES) and (path.parent / MANIFEST).is_file():
        return False
    if path.is_file():
        with contextlib.suppress(OSError), path.open("rb") as file:
            return not file.read(8).startswith(_ARCHIVE_STARTS)
    return True
