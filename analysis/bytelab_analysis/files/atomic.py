"""Writes drafts and renames them, so that a kill or a full disk leaves the old files whole."""

import contextlib
import tempfile
from collections.abc import Callable, Iterator
from pathlib import Path

from bytelab_analysis.errors import cannot_create, writing

# Makes an empty folder in the given one, and removes it afterwards.
TemporaryFolder = Callable[[Path], contextlib.AbstractContextManager[Path]]


@contextlib.contextmanager
def replacing(path: Path) -> Iterator[Path]:
    """Yields a draft to write, which becomes `path` unless the block raises."""
    draft = path.with_name(f".{path.name}.new")
    try:
        with writing(path):
            yield draft
            draft.replace(path)
    finally:
        draft.unlink(missing_ok=True)


@contextlib.contextmanager
def plain_folder(parent: Path) -> Iterator[Path]:
    with tempfile.TemporaryDirectory(prefix=".bytelab-", dir=parent) as folder:
        yield Path(folder)


@contextlib.contextmanager
def drafting(out: Path, parent: Path, temporary: TemporaryFolder) -> Iterator[Path]:
    """Yields a folder in `parent` in which to prepare `out`. Errors name `out`, not the draft."""
    with contextlib.ExitStack() as stack:
        try:
            parent.mkdir(parents=True, exist_ok=True)
            folder = stack.enter_context(temporary(parent))
        except OSError as error:
            raise cannot_create(out, error) from error
        with writing(out):
            yield folder
