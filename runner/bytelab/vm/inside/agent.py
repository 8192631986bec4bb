"""The guest's only service: it answers the host's requests with the lab's own executor."""

import base64
import io
import json
import os
import pickle
import time
from collections.abc import Iterator
from dataclasses import asdict
from pathlib import Path
from typing import Any

from bytelab.execute.executor import Executor
from bytelab.execute.process import Launch
from bytelab.execute.running import Running
from bytelab.execute.turns import run_side_by_side
from bytelab.host.placement import Placer
from bytelab.vm.inside import system
from bytelab.vm.protocol import ProfileCell, Reply, RunTrials, Setup
from bytelab_analysis.model import Sample


class _Channel:
    def __init__(self) -> None:
        while not (ports := list(Path("/dev").glob("vport*p1"))):
            time.sleep(0.01)
        fd = os.open(ports[0], os.O_RDWR)
        self._input = io.BufferedReader(io.FileIO(fd, "r"))
        self._output = io.BufferedWriter(io.FileIO(fd, "w"))
        # A write waits for the port to be connected, where a read would see end of file.
        self.send(Reply(busy_s=0))

    def receive(self) -> Any:
        return pickle.load(self._input)

    def send(self, reply: Reply) -> None:
        self._output.write(json.dumps(vars(reply)).encode() + b"\n")
        self._output.flush()


class _AnnouncingExecutor(Executor):
    """Tells the host how long each program may take, so that it can tell slow from hung."""

    def __init__(self, setup: Setup, channel: _Channel) -> None:
        super().__init__(setup.search_path, system.SCRATCH, accel=setup.accel)
        self.placer = Placer(setup.topology, [cpu.number for cpu in setup.topology])
        self.placer.pool = setup.pool
        self._channel = channel

    def start(self, launch: Launch) -> Running:
        self._channel.send(Reply(busy_s=launch.timeout_s))
        return super().start(launch)


def main() -> None:
    system.set_up()
    channel = _Channel()
    setup: Setup = channel.receive()
    os.environ.update(setup.env)
    os.chdir(setup.cwd)
    executor = _AnnouncingExecutor(setup, channel)
    channel.send(Reply(result=system.facts()))
    while True:
        request = channel.receive()
        if isinstance(request, RunTrials):
            for samples in _run_trials(executor, request):
                channel.send(Reply(result=[asdict(sample) for sample in samples]))
        else:
            channel.send(Reply(result=_profile_cell(executor, request)))


def _run_trials(executor: Executor, request: RunTrials) -> Iterator[list[Sample]]:
    entries = []
    for cell, trial in request.trials:
        # A program that is timed from outside would also be timed fetching its files over 9p.
        first = executor.run(cell, trial) if cell.timer in ("wall", "pv") else None
        if first and first[0].status != "ok":
            yield first
        else:
            entries.append((executor, cell, trial))
    yield from run_side_by_side(entries)


def _profile_cell(executor: Executor, request: ProfileCell) -> Any:
    # Imported late, because every import is slow in an emulated guest and most boots never profile.
    from bytelab.execute.profiler import profile_cells
    from bytelab.vm.inside.nmi import NmiSampler

    folder = Path(request.folder)
    before = _versions(folder)
    sampler = NmiSampler() if executor.accel == "tcg" else None
    list(profile_cells(executor, [request.cell], request.target, folder, sampler))
    return {
        str(path.relative_to(folder)): base64.b64encode(path.read_bytes()).decode()
        for path, version in _versions(folder).items()
        if version != before.get(path)
    }


def _versions(folder: Path) -> dict[Path, tuple[int, int]]:
    found = {path: path.stat() for path in folder.rglob("*") if path.is_file()}
    return {path: (status.st_mtime_ns, status.st_size) for path, status in found.items()}
