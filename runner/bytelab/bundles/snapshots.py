"""Reads many runs or bundles for a history, on every CPU, and keeps only a snapshot of each."""

import gc
import multiprocessing
import os
import sys
import threading
from collections import Counter
from collections.abc import Sequence
from concurrent.futures import ProcessPoolExecutor
from dataclasses import replace
from pathlib import Path

from bytelab.bundles.foreign import open_run_or_file
from bytelab.privacy import redact
from bytelab.restrictions.cgroups import cpus_at_once
from bytelab_analysis.errors import InputError
from bytelab_analysis.history.snapshot import Snapshot, take_snapshot

_MOST_WORKERS = 4  # each holds one whole run
_RUNS_A_WORKER = 8


def read_snapshots(paths: Sequence[Path]) -> list[Snapshot]:
    """One damaged night does not cost the year its history, and a copy of a run counts once."""
    workers = min(cpus_at_once(), _MOST_WORKERS, 1 + len(paths) // _RUNS_A_WORKER)
    with ProcessPoolExecutor(workers, initializer=_end_with_parent) as pool:
        try:
            read = list(pool.map(_read, paths))
        finally:
            pool.shutdown(cancel_futures=True)
    problems = [each for each in read if isinstance(each, str)]
    if len(problems) == len(paths):
        raise InputError(problems[0])
    for problem in problems:
        print(f"warning: left out: {problem}", file=sys.stderr)
    distinct: dict[object, tuple[Path, Snapshot]] = {}
    for path, each in zip(paths, read, strict=True):
        if isinstance(each, Snapshot):
            when = each.started or path.resolve()  # two undated files may well have equal figures
            distinct.setdefault((when, hash(tuple(each.medians.items()))), (path, each))
    names = Counter(each.name for _, each in distinct.values())
    return [
        each if names[each.name] == 1 else replace(each, name=redact(str(path)))
        for path, each in distinct.values()
    ]


def _end_with_parent() -> None:
    """A worker would otherwise wait for ever for the next run from a lab that was killed."""

    def watch() -> None:
        if parent := multiprocessing.parent_process():
            parent.join()
            os._exit(1)

    threading.Thread(target=watch, daemon=True).start()


def _read(path: Path) -> Snapshot | str:
    gc.disable()  # the collector would walk every sample again and again
    try:
        with open_run_or_file(path) as run:
            return take_snapshot(run)
    except InputError as error:
        return str(error)
    finally:
        gc.enable()
