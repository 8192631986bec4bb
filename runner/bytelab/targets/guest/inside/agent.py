"""The guest's only service: it answers the host's requests with the lab's own executor."""

import base64
import os
from collections.abc import Iterator
from dataclasses import asdict
from pathlib import Path
from typing import Any

from bytelab.execute.executor import Executor
from bytelab.execute.turns.batches import run_side_by_side
from bytelab.targets.guest.inside import system
from bytelab.targets.guest.inside.channel import open_channel
from bytelab.targets.guest.inside.executor import Executors
from bytelab.targets.guest.protocol import ProfileCell, Reply, RunTrials, Setup, WatchCell
from bytelab_analysis.model import Sample


def main() -> None:
    system.set_up()
    channel = open_channel()
    setup: Setup = channel.receive()
    os.environ.update(setup.env)
    os.chdir(setup.cwd)
    executors = Executors(setup, channel, system.SCRATCH)
    rehearsals = None
    channel.send(Reply(result=system.facts()))
    while True:
        request = channel.receive()
        if isinstance(request, RunTrials):
            for samples in run_trials(executors, request):
                channel.send(Reply(result=[asdict(sample) for sample in samples]))
        elif isinstance(request, WatchCell):
            from bytelab.targets.guest.inside.rehearsal import (
                Rehearsals,  # a timed boot has no use for it
            )

            rehearsals = rehearsals or Rehearsals(setup, channel)
            channel.send(Reply(result=asdict(rehearsals.watch(request))))
        else:
            executor = executors.of(request.space)
            channel.send(Reply(result=_profile_cell(executor, request)))


def run_trials(executors: Executors, request: RunTrials) -> Iterator[list[Sample]]:
    entries = []
    for cell, trial in request.trials:
        executor = executors.of(request.spaces[trial.target])
        executor.described.update(request.described[trial.target])
        # A program that is timed from outside would also be timed fetching its files over 9p.
        # A cell that is watched fetches them then.
        watched = cell.is_users or executor.watcher.must_check(cell)
        must_fetch = cell.timer in ("wall", "pv") and not watched
        first = executor.run(cell, trial) if must_fetch else None
        if first and first[0].status != "ok":
            yield first
        else:
            entries.append((executor, cell, trial))
    yield from run_side_by_side(entries)


def _profile_cell(executor: Executor, request: ProfileCell) -> Any:
    # Imported late, because every import is slow in an emulated guest and most boots never profile.
    from bytelab.perf.profiler import profile_cells
    from bytelab.targets.guest.inside.nmi import NmiSampler

    folder = Path(request.folder)
    before = _versions(folder)
    sampler = NmiSampler() if executor.mode.emulated else None
    list(profile_cells(executor, [request.cell], request.target, folder, sampler))
    return {
        str(path.relative_to(folder)): base64.b64encode(path.read_bytes()).decode()
        for path, version in _versions(folder).items()
        if version != before.get(path)
    }


def _versions(folder: Path) -> dict[Path, tuple[int, int]]:
    found = {path: path.stat() for path in folder.rglob("*") if path.is_file()}
    return {path: (status.st_mtime_ns, status.st_size) for path, status in found.items()}
