"""The executor of a guest that has the host's files, and a host that listens to it."""

import os
import threading
from pathlib import Path

from bytelab.execute.digests import sha256
from bytelab.execute.executor import Executor
from bytelab.execute.footprints.watching import Sighting, Watcher
from bytelab.execute.processes.launch import Launch
from bytelab.execute.processes.running import Running
from bytelab.execute.processes.user_space import UserSpace
from bytelab.host.placement import Placer
from bytelab.targets.guest.inside.channel import Channel
from bytelab.targets.guest.protocol import Reply, Setup
from bytelab_analysis.model import Cell


class GuestExecutor(Executor):
    """Tells the host how long each program may take, so that it can tell slow from hung."""

    def __init__(
        self, setup: Setup, channel: Channel, scratch: Path, beside: Executor | None = None
    ) -> None:
        super().__init__(setup.search_path, scratch, accel=setup.accel, beside=beside)
        self.placer = Placer(setup.topology, [cpu.number for cpu in setup.topology])
        self.placer.pool = setup.pool
        self.described: set[tuple[str, str]] = set()  # the cells whose footprint the host has
        self.watcher = _GuestWatcher(self, channel)
        self._channel = channel
        self._latest: Launch | None = None

    def start(self, launch: Launch) -> Running:
        self._latest = launch
        self._channel.send(Reply(busy_s=launch.timeout_s))
        return super().start(launch)

    def wait(self, running: Running) -> bool:
        """A watched run gets back the time that watching costs it, so its limit is renewed."""
        if not (self._latest and self._latest.watched):
            return super().wait(running)
        limit_s, ended = self._latest.timeout_s, threading.Event()

        def renew() -> None:
            while not ended.wait(limit_s / 2):
                self._channel.send(Reply(busy_s=limit_s))

        renewing = threading.Thread(target=renew)
        renewing.start()
        try:
            return super().wait(running)
        finally:
            ended.set()
            renewing.join()


class Executors:
    """A guest has an executor for each environment."""

    def __init__(self, setup: Setup, channel: Channel, scratch: Path) -> None:
        self._arguments = setup, channel, scratch
        self._known: dict[str, GuestExecutor] = {}

    def of(self, space: UserSpace) -> GuestExecutor:
        if space.name not in self._known:
            executor = GuestExecutor(*self._arguments, next(iter(self._known.values()), None))
            executor.user_space, self._known[space.name] = space, executor
        return self._known[space.name]


class _GuestWatcher(Watcher):
    """Every boot watches a cell again, so it leaves out what the host knows or can find sooner."""

    def __init__(self, executor: GuestExecutor, channel: Channel) -> None:
        super().__init__(executor.staging, executor.cutoff, executor.watcher.neighbours)
        self._described, self._channel = executor.described, channel

    def digest(self, path: str) -> str | None:
        """Reading a whole program over 9p is slow."""
        try:
            mtime_ns = os.stat(path).st_mtime_ns
        except OSError:
            return None
        self._channel.send(Reply(digest_of=(path, mtime_ns)))
        answer: str | None = self._channel.receive()
        return answer or sha256(path)

    def must_check(self, cell: Cell) -> bool:
        return (cell.experiment, cell.name) not in self._described and super().must_check(cell)

    def try_pacing(self, sighting: Sighting) -> None:
        if (sighting.cell.experiment, sighting.cell.name) in self._described:
            sighting.paces_itself = False  # a run keeps only the first footprint
        else:
            super().try_pacing(sighting)
