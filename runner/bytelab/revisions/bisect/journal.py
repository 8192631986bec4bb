"""A bisection's folder. The search depends only on what is kept here, so resuming repeats it."""

import contextlib
import os
import shutil
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from itertools import count
from pathlib import Path

from bytelab.execute.workspace import try_lock
from bytelab.install import lab
from bytelab_analysis.errors import InputError, cannot_create
from bytelab_analysis.revisions.bisection import BISECT, Bisection
from bytelab_analysis.rundir import MANIFEST, Run, load_run, read_json, require_unused, write_json

STEPS = "steps"
_STATE = "journal.json"


@dataclass
class _State:
    question: str  # a digest of all that decides what is measured
    obstacles: dict[str, str]  # for each commit that was built: why that failed, or nothing


class Journal:
    def __init__(self, folder: Path, state: _State) -> None:
        self.folder, self._state, self._numbers = folder, state, count(1)

    def obstacle(self, commit: str, build: Callable[[str], str]) -> str:
        if commit not in self._state.obstacles:
            self._state.obstacles[commit] = build(commit)
            write_json(self.folder / STEPS / _STATE, self._state)
        return self._state.obstacles[commit]

    def run(self, label: str, measure: Callable[[Path], Run]) -> Run:
        """Loads or measures the next run. One cut short begins again, as its builds may differ."""
        path = self.folder / STEPS / f"{next(self._numbers):02}-{label}"
        if (path / MANIFEST).exists() and not (run := load_run(path)).partial:
            return run
        shutil.rmtree(path, ignore_errors=True)
        return measure(path)

    def conclude(self, evidence: Path, bisection: Bisection) -> Run:
        """Makes the folder a run: a copy of one of its own. The manifest, copied last, ends it."""
        skip = shutil.ignore_patterns(MANIFEST)
        shutil.copytree(evidence, self.folder, ignore=skip, dirs_exist_ok=True)
        write_json(self.folder / BISECT, bisection)
        write_json(self.folder / MANIFEST, load_run(evidence).manifest)
        return load_run(self.folder)


def is_unfinished(folder: Path) -> bool:
    return (folder / STEPS / _STATE).is_file() and not (folder / MANIFEST).exists()


def default_folder(question: str) -> Path:
    """Chooses a folder in the cache, and the same one until the question has been answered."""
    folders = (lab.cache_dir() / "runs" / f"bisect-{question}-{number}" for number in count(1))
    return next(folder for folder in folders if not (folder / MANIFEST).exists())


@contextlib.contextmanager
def open_journal(folder: Path, question: str) -> Iterator[Journal]:
    state = folder / STEPS / _STATE
    if not state.is_file():
        with contextlib.suppress(OSError):
            state.parent.rmdir()  # all that a kill in the first moment leaves
        require_unused(folder)
    try:
        state.parent.mkdir(parents=True, exist_ok=True)
        claim = os.open(state.parent, os.O_RDONLY)
    except OSError as error:
        raise cannot_create(folder, error) from error
    try:
        if not try_lock(claim):
            raise InputError(f"another bisect is at work in {folder}")
        if not state.is_file():
            write_json(state, _State(question, {}))
        if (kept := read_json(state, _State)).question != question:
            raise InputError(
                f"{folder} holds a bisection of other commits, commands or experiments; "
                "choose another --out"
            )
        yield Journal(folder, kept)
    finally:
        os.close(claim)
