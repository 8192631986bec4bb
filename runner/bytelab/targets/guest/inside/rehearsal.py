"""Watches users' cells for the counted guests, which must be given every file beforehand."""

import contextlib
import os
import sys
from collections.abc import Iterator
from dataclasses import replace

from bytelab.execute.footprints.watching import brief
from bytelab.execute.processes.launch import Launch, Outcome
from bytelab.execute.processes.running import Running
from bytelab.execute.processes.trace import Trace
from bytelab.execute.timing.timers import Timing
from bytelab.symbols.interpreters import interpreters
from bytelab.targets.guest.inside import system
from bytelab.targets.guest.inside.channel import Channel
from bytelab.targets.guest.inside.executor import GuestExecutor
from bytelab.targets.guest.protocol import Setup, WatchCell, Watched
from bytelab_analysis.model import Cell, Footprint


class _Recorder(GuestExecutor):
    """Watches all that it starts, checks and clean-ups too."""

    def __init__(self, setup: Setup, channel: Channel, beside: "_Recorder | None") -> None:
        super().__init__(setup, channel, system.SCRATCH, beside)
        self.outcomes: list[Outcome] = []
        self.interpreters: set[str] = set()

    def start(self, launch: Launch) -> Running:
        running = super().start(replace(launch, watched=True))
        self.outcomes.append(running.outcome)
        return running

    def wait(self, running: Running) -> bool:
        """The programs are read at once, since a later step may remove them."""
        asked = super().wait(running)
        for program in running.outcome.trace.executed if running.outcome.trace else ():
            self.interpreters.update(interpreters(program))
        return asked

    def timing(self, cell: Cell) -> Timing:
        """Its size is the counted one already, and may decide which files it uses."""
        return Timing(cell.bytes, self.scratch, cell.score)


class Rehearsals:
    """Each cell starts from the host's files, as a cache that another filled would hide its needs.

    Cells that follow each other share their set-up, until anything else changes a file.
    """

    def __init__(self, setup: Setup, channel: Channel) -> None:
        self._setup, self._channel = setup, channel
        self._root = contextlib.ExitStack()
        self._key = ""  # of the set-up that stands, if it may be shared
        self._preparer: _Recorder | None = None
        sys.executable = os.path.realpath("/proc/self/exe")  # as a counted guest's agent has it

    def watch(self, request: WatchCell) -> Watched:
        cell = request.cell
        key = repr((cell.prepare, cell.env, cell.cwd, cell.bytes, request.env, request.space))
        with _environment(request.env):
            preparer = self._preparer if key == self._key else None
            self._preparer = preparer = preparer or self._start_afresh()
            recorder = _Recorder(self._setup, self._channel, beside=preparer)
            recorder.user_space = request.space
            sighting = recorder.watcher.watch(cell)
            if sighting and sighting.succeeded and _leaves_something(sighting.command):
                recorder.watcher.watch_again(sighting)  # a later run may go another way
            if cell.cleanup:
                preparer.close()
            watched = _summarise(cell, preparer, recorder)
        traces = [outcome.trace or Trace() for outcome in recorder.outcomes]
        spoilt = cell.cleanup or not sighting or any(map(_leaves_something, traces))
        self._key = "" if spoilt else key
        return watched

    def _start_afresh(self) -> _Recorder:
        """Returns the executor that runs the set-ups and clean-ups in the new root."""
        self._root.close()
        self._root.enter_context(system.fresh_root())
        preparer = _Recorder(self._setup, self._channel, beside=None)
        return self._root.enter_context(contextlib.closing(preparer))


def _summarise(cell: Cell, preparer: _Recorder, recorder: _Recorder) -> Watched:
    outcomes = preparer.outcomes + recorder.outcomes
    fill = recorder.resolver(cell).fill
    # The lab opens these on the cell's behalf.
    used = {os.path.join(fill(cell.cwd), fill(name)) for name in ("", cell.stdin, *cell.cold)}
    used |= preparer.interpreters | recorder.interpreters
    listed: set[str] = set()
    gaps: set[str] = set()
    for outcome in outcomes:
        trace = outcome.trace or Trace()
        used |= trace.needs | trace.listed | trace.changed
        used |= set(map(os.path.dirname, trace.made))
        listed |= trace.listed
        gaps |= trace.unseen
        if outcome.timed_out:
            gaps.add("it reached its time limit while it was watched")
        elif outcome.left:
            gaps.add("what it leaves running is only watched while it starts")
    sighting = recorder.watcher.sighting(cell)
    footprint = sighting.footprint if sighting else Footprint(unseen="it could not be started")
    footprint = footprint if cell.is_users else brief(footprint)
    gap = "; ".join(sorted(gaps))
    return Watched(footprint, gap, bool(sighting and sighting.succeeded), [*used], [*listed])


def _leaves_something(trace: Trace) -> bool:
    return bool(trace.changed or trace.made or trace.unseen)


@contextlib.contextmanager
def _environment(variables: dict[str, str]) -> Iterator[None]:
    before = dict(os.environ)
    os.environ.clear()
    os.environ.update(variables)
    try:
        yield
    finally:
        os.environ.clear()
        os.environ.update(before)
