"""Remembers, outside the run, which unfinished runs this user started.

Nothing inside a run can show that, since its author can write anything there.
"""

import contextlib
import hashlib
import json
import os
from pathlib import Path

from bytelab.install import lab
from bytelab.privacy.planning import variables_read, with_environments
from bytelab.privacy.variables import DECLARED
from bytelab_analysis.rundir import Run


def remember(run: Run) -> None:
    """If the cache cannot be written, resuming merely asks first.

    The note holds the secrets that an experiment file spelt out, since the plan does not. Those of
    the environment are never written down.
    """
    names = [
        name for name in variables_read(with_environments(run.plan)) if name.startswith(DECLARED)
    ]
    with contextlib.suppress(OSError):
        note = _note(run)
        note.parent.mkdir(parents=True, exist_ok=True)
        note.touch(0o600)
        note.write_text(json.dumps({name: os.environ.get(name, "") for name in names}))


def recall_secrets(run: Run) -> None:
    with contextlib.suppress(OSError, ValueError):
        for name, value in json.loads(_note(run).read_text()).items():
            os.environ.setdefault(name, value)


def forget(run: Run) -> None:
    with contextlib.suppress(OSError):
        _note(run).unlink()


def started_here(run: Run) -> bool:
    return _note(run).exists()


def _note(run: Run) -> Path:
    identity = ascii((run.path.resolve(), run.plan.cells, *run.plan.environments))
    return lab.cache_dir() / "unfinished" / hashlib.sha256(identity.encode()).hexdigest()
