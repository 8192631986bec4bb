"""The guest's only service: it answers the host's requests with the lab's own executor."""

import base64
import io
import json
import os
import pickle
import time
from dataclasses import asdict
from pathlib import Path
from typing import Any

from bytelab.execute.executor import Executor
from bytelab.execute.process import Launch, Outcome
from bytelab.host.placement import Placer
from bytelab.host.probe import describe_machine, kernel_config
from bytelab.kernels.running import observe
from bytelab.vm.inside import system
from bytelab.vm.protocol import ProfileCell, Reply, RunTrial, Setup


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
        self._channel = channel

    def execute(self, launch: Launch) -> Outcome:
        self._channel.send(Reply(busy_s=launch.timeout_s))
        return super().execute(launch)


def main() -> None:
    system.set_up()
    channel = _Channel()
    setup: Setup = channel.receive()
    os.environ.update(setup.env)
    os.chdir(setup.cwd)
    executor = _AnnouncingExecutor(setup, channel)
    facts = {"running": vars(observe()), "machine": describe_machine(), "config": kernel_config()}
    channel.send(Reply(result=facts))
    while True:
        request = channel.receive()
        answer = _run_trial if isinstance(request, RunTrial) else _profile_cell
        channel.send(Reply(result=answer(executor, request)))


def _run_trial(executor: Executor, request: RunTrial) -> Any:
    samples = executor.run(request.cell, request.trial)
    # A program that is timed from outside was also timed fetching its files over 9p.
    if request.cell.timer in ("wall", "pv") and samples[0].status == "ok":
        samples = executor.run(request.cell, request.trial)
    return [asdict(sample) for sample in samples]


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
