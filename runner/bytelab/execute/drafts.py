"""Draft folders for the analysis to write in, which go even if the lab is killed."""

import contextlib
from collections.abc import Iterator
from pathlib import Path

from bytelab.execute.workspace import open_workspace


@contextlib.contextmanager
def guarded_folder(parent: Path) -> Iterator[Path]:
    """Yields a draft folder for the analysis to write in, which goes even if the lab is killed."""
    with open_workspace(parent) as space:
        yield space.path
