"""Runs one pipeline under a keeper (tools/keeper/keeper.c), bounded in time and in output."""

import contextlib
import functools
import os
import select
import signal
import socket
import subprocess
import threading
import time
from collections.abc import Iterator
from dataclasses import replace

from bytelab.execute.keeper import keeper_path
from bytelab.execute.processes import suspension, tree
from bytelab.execute.processes.guard import Guard
from bytelab.execute.processes.launch import MAX_OUTPUT, Exit, Launch, Outcome, Stage
from bytelab.execute.processes.trace import read_notes

_STOP_COST = 3  # what stops cost a watched run, over the CPU time that they cost the keeper
_GLANCE_MS = 300  # of the keeper's CPU time, after which a glance at a set-up ends


class Running:
    """A pipeline that has been started. Once it is closed, none of its processes is left."""

    def __init__(self, launch: Launch, guard: Guard | None = None) -> None:
        if launch.tallied and why_unwatchable():
            launch = replace(launch, tallied=False)
        self.outcome = Outcome([Exit(stage.name) for stage in launch.stages], launch.timeout_s)
        self._launch = launch
        self._streams: dict[int, bytearray] = {}
        self._heard = b""
        self._launched_ns = time.monotonic_ns()
        self._done = False
        self._poller = select.poll()
        with contextlib.ExitStack() as kept, contextlib.ExitStack() as handed_over:
            self._control, keepers = map(kept.enter_context, socket.socketpair())
            self._turns, stages = map(kept.enter_context, socket.socketpair())
            order, fds = self._order(stages.fileno(), kept, handed_over)
            fds += [guard.lifeline] if guard else []
            if launch.keeper_cpu is not None and not launch.drain_stdout:
                handed_over.enter_context(_moved_to(launch.keeper_cpu))
            self.keeper = subprocess.Popen(
                [keeper_path(), *map(str, fds)],
                stdin=keepers.fileno(),
                stdout=keepers.fileno(),
                stderr=subprocess.DEVNULL,
                pass_fds=fds,
                env={"BYTELAB_EVENTS": launch.events} if launch.events else {},
                cwd=launch.cwd,
                process_group=None if launch.own_session else 0,
                start_new_session=launch.own_session,
            )
            keepers.close()
            for fd in (self._control.fileno(), self._turns.fileno(), *self._streams):
                self._poller.register(fd, select.POLLIN)
            handed_over.close()
            self._control.sendall(order)
            self._kept = kept.pop_all()

    def _order(
        self, turn_fd: int, kept: contextlib.ExitStack, handed_over: contextlib.ExitStack
    ) -> tuple[bytes, list[int]]:
        """Returns the keeper's order (order.h), and the descriptors that it names."""
        launch = self._launch
        fds = [turn_fd] if launch.turns else []

        def give(fd: int, until: contextlib.ExitStack = handed_over) -> int:
            until.callback(os.close, fd)
            fds.append(fd)
            return fd

        def collect(into: bytearray) -> int:
            """The write end stays open here, or the stage's exit would wake the lab as well."""
            ours, theirs = os.pipe()
            kept.callback(os.close, ours)
            self._streams[ours] = into
            return give(theirs, until=kept)

        words: list[object] = []
        upstream = give(os.open(launch.stdin, os.O_RDONLY))
        for stage, result in zip(launch.stages, self.outcome.exits, strict=True):
            stdin, upstream = upstream, -1
            if result is not self.outcome.exits[-1] or launch.drain_stdout:
                upstream, stdout = map(give, os.pipe())
            elif launch.capture_stdout:
                stdout = collect(result.stdout)
            else:
                stdout = give(os.open(os.devnull, os.O_RDWR))
            shared = {"BYTELAB_REPORT_FD": collect(result.report)} if launch.reports else {}
            shared |= {"BYTELAB_TURN_FD": turn_fd} if launch.turns else {}
            env = [f"{name}={value}" for name, value in (launch.env | stage.env | shared).items()]
            words += [stdin, stdout, collect(result.stderr)]
            for items in (stage.cpus, shared.values(), env, stage.argv):
                words += [len(items), *items]
        notes = collect(self.outcome.notes) if launch.watched else -1
        watch_ms = _GLANCE_MS if launch.glanced_at else int(launch.timeout_s * 1000 / _STOP_COST)
        if launch.tallied:
            watch_ms = launch.tally_ms
        head = [int(launch.lasting), int(launch.turns), upstream, notes]
        head += [int(launch.tallied), watch_ms]
        words[:0] = [*head, len(launch.fence), *launch.fence, len(launch.stages)]
        order = os.fsencode("\0".join(map(str, words)) + "\0")
        if order.count(0) != len(words):
            raise ValueError("a NUL character cannot be passed to a program")
        return order, fds

    def wait(self) -> bool:
        """Sleeps until the pipeline asks for a turn (True), or has ended, timed out or flooded."""
        asked, suspensions, deadline = False, -1, 0.0
        while not self.outcome.flooded:
            if suspensions != suspension.count():
                suspensions = suspension.count()
                deadline = time.monotonic() + self._launch.timeout_s
            left_ms = (deadline - time.monotonic()) * 1000
            if left_ms <= 0 and (self._launch.watched or self._launch.tallied):
                left_ms += self._lost_to_watching_ms()
            if left_ms <= 0:
                self.outcome.timed_out = not self._done
                break
            events = suspension.poll(self._poller, 0 if asked or self._done else left_ms)
            if not events and (asked or self._done):
                break
            asked |= self._attend_to(events)
        if self._done:
            self._finish_trace()
        return asked and not (self._done or self.outcome.flooded or self.outcome.timed_out)

    def has_ended(self, within_s: float) -> bool:
        until = time.monotonic() + within_s
        while not (self._done or self.outcome.flooded) and (left := until - time.monotonic()) > 0:
            self._attend_to(self._poller.poll(left * 1000))
        return self._done or self.outcome.flooded

    def _attend_to(self, events: list[tuple[int, int]]) -> bool:
        """Reads what is ready, and returns whether the pipeline asked for a turn."""
        asked = False
        for fd, _ in events:
            if fd == self._control.fileno():
                self._hear()
            elif fd == self._turns.fileno():
                asked = bool(self._turns.recv(4096))
            else:
                self._streams[fd] += os.read(fd, 1 << 16)
                self.outcome.flooded |= len(self._streams[fd]) > MAX_OUTPUT
        return asked

    def _lost_to_watching_ms(self) -> float:
        used_ms = sum(tree.cpu_ns([self.keeper.pid]).values()) / 1e6
        return min(_STOP_COST * used_ms, self._launch.timeout_s * 1000)

    def _finish_trace(self) -> None:
        if not self._launch.watched or self.outcome.trace:
            return
        while events := self._poller.poll(0):
            if not any(self._streams.get(fd) is self.outcome.notes for fd, _ in events):
                break
            self._attend_to(events)
        self.outcome.trace = read_notes(bytes(self.outcome.notes), self._launched_ns)

    def give_turn(self, warm_ns: int, timed_ns: int) -> None:
        self._turns.send(b"%d %d\n" % (warm_ns, timed_ns))

    def end_turns(self) -> None:
        self._turns.shutdown(socket.SHUT_WR)

    def signal_group(self, number: signal.Signals) -> None:
        while not (self.outcome.exits[0].pid or self._done):
            self._hear()
        if not self._done:
            with contextlib.suppress(ProcessLookupError, PermissionError):
                os.killpg(self.outcome.exits[0].pid, number)

    def discard_output(self) -> None:
        """Drains a lasting pipeline, as a server must neither block on its stderr nor lose it."""
        for fd in self._streams:
            threading.Thread(target=_discard, args=[os.dup(fd)], daemon=True).start()

    def close(self) -> None:
        if self._control.fileno() < 0:
            return
        with self._kept:
            self._control.shutdown(socket.SHUT_WR)
            while not self._done:
                if self._launch.watched:  # the keeper must be able to write its last notes
                    self._attend_to(self._poller.poll())
                else:
                    self._hear()
            self._finish_trace()
            self.keeper.wait()

    def _hear(self) -> None:
        data = b""
        with contextlib.suppress(ConnectionResetError):
            data = self._control.recv(1 << 16)
        *lines, self._heard = (self._heard + data).split(b"\n")
        for line in lines:
            self._believe(*line.decode(errors="replace").partition(" ")[::2])
        self._done |= not data
        if self._done:
            self._poller.unregister(self._control)

    def _believe(self, event: str, rest: str) -> None:
        outcome = self.outcome
        if event == "started":
            for stage, pid in zip(outcome.exits, rest.split(), strict=True):
                stage.pid = int(pid)
        elif event == "exit":
            number, status, ended_ns, errno = map(int, rest.split())
            stage = outcome.exits[number]
            stage.code = os.waitstatus_to_exitcode(status)
            stage.ended_ns, stage.start_errno = ended_ns, errno
        elif event == "wrote":
            outcome.wrote = True
        elif event == "calls":
            number, count = map(int, rest.split())
            outcome.calls[number] = count
        elif event == "tallied":
            outcome.calls_complete = True
        elif event == "stops":
            outcome.stops = int(rest)
        elif event == "preemptions":
            outcome.preemptions = int(rest)
        elif event == "counter":
            outcome.counters.append([*map(int, rest.split())])
        elif event == "serial":
            outcome.serial = True
        elif event == "left":
            outcome.left.append(rest)
        elif event == "continued" and not (self._launch.turns or self._launch.paused):
            suspension.note()
        elif event == "done":
            *totals, outcome.sleeps, outcome.faults = map(int, rest.split())
            outcome.began_ns, outcome.user_ns, outcome.system_ns, outcome.peak_rss_bytes = totals
            outcome.launch_ns = outcome.began_ns - self._launched_ns
            for stage in outcome.exits:
                stage.ended_ns = stage.ended_ns and stage.ended_ns - outcome.began_ns
            self._done = True


@functools.cache
def why_unwatchable() -> str:
    """Returns why no run can be watched here, if so. A sandbox may kill whatever tries ptrace."""
    stage = Stage("keeper", [keeper_path()], sorted(os.sched_getaffinity(0)))
    with contextlib.closing(Running(Launch([stage], {}, None, 10, watched=True))) as running:
        running.wait()
    trace = running.outcome.trace
    if trace and trace.executed and not trace.unseen:
        return ""
    return min(trace.unseen) if trace and trace.unseen else "ptrace is refused"


@contextlib.contextmanager
def _moved_to(cpu: int) -> Iterator[None]:
    """Runs the lab on a command's CPU while it starts the keeper, which inherits that CPU.

    The CPU is then awake when the clock starts, and no other has to wake before the clock stops.
    """
    allowed = os.sched_getaffinity(0)
    os.sched_setaffinity(0, [cpu])
    try:
        yield
    finally:
        os.sched_setaffinity(0, allowed)


def _discard(fd: int) -> None:
    while os.read(fd, 1 << 16):
        continue
    os.close(fd)
