"""Remembers, outside the run, which unfinished runs this user started.

Nothing inside a run can show that, since its author can write anything there.
"""

import contextlib
import hashlib
from pathlib import Path

from bytelab import lab
from bytelab_analysis.rundir import Run


def remember(run: Run) -> None:
    """If the cache cannot be written, resuming merely asks first."""
    with contextlib.suppress(OSError):
        note = _note(run)
        note.parent.mkdir(parents=True, exist_ok=True)
        note.touch()


def forget(run: Run) -> None:
    with contextlib.suppress(OSError):
        _note(run).unlink()


def started_here(run: Run) -> bool:
    return _note(run).exists()


def _note(run: Run) -> Path:
    identity = ascii((run.path.resolve(), run.plan.cells))
    return lab.cache_dir() / "unfinished" / hashlib.sha256(identity.encode()).hexdigest()
