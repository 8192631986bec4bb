"""Runs one pipeline in a process group of its own, bounded in time and in output."""

import contextlib
import os
import select
import signal
import subprocess
import time
from dataclasses import dataclass, field

from bytelab.execute.guard import Guard

MAX_OUTPUT = 64 << 20  # of one stream, before the trial counts as flooding


@dataclass(frozen=True)
class Stage:
    name: str  # what messages call it
    argv: list[str]
    cpus: list[int]
    env: dict[str, str] = field(default_factory=dict)  # beyond the launch's


@dataclass(frozen=True)
class Launch:
    stages: list[Stage]
    env: dict[str, str]
    cwd: str | None
    timeout_s: float
    reports: bool = False  # give each stage a descriptor for records, in $BYTELAB_REPORT_FD
    capture_stdout: bool = False  # of the last stage; otherwise it goes to /dev/null


@dataclass
class Exit:
    """How one stage ended."""

    name: str
    pid: int = 0
    code: int = 0  # negative for a signal
    ended_ns: int = 0  # since the launch; 0 if it had to be killed
    stdout: bytearray = field(default_factory=bytearray)
    stderr: bytearray = field(default_factory=bytearray)
    report: bytearray = field(default_factory=bytearray)


@dataclass
class Outcome:
    exits: list[Exit]
    timeout_s: float
    timed_out: bool = False
    flooded: bool = False

    @property
    def wall_ns(self) -> int:
        return max(stage.ended_ns for stage in self.exits)


def run_pipeline(launch: Launch, guard: Guard | None = None) -> Outcome:
    """Whatever happens, nothing of the group is running when this returns."""
    outcome = Outcome([Exit(stage.name) for stage in launch.stages], launch.timeout_s)
    group = _Group(launch)
    try:
        for stage, result in zip(launch.stages, outcome.exits, strict=True):
            group.start(stage, result, last=result is outcome.exits[-1])
            if guard:
                guard.watch(group.children[0].pid)
        group.wait(outcome)
    finally:
        group.end()
        if guard:
            guard.watch(0)
    for child, result in zip(group.children, outcome.exits, strict=True):
        result.code = child.returncode
    return outcome


class _Group:
    def __init__(self, launch: Launch) -> None:
        self._launch = launch
        self.children: list[subprocess.Popen[bytes]] = []
        self._streams: dict[int, bytearray] = {}
        self._running: dict[int, Exit] = {}  # by pidfd
        self._upstream: int | None = None
        self._began = time.monotonic_ns()

    def _collect(self, into: bytearray, theirs: list[int]) -> int:
        ours, write_end = os.pipe()
        self._streams[ours] = into
        theirs.append(write_end)
        return write_end

    def start(self, stage: Stage, result: Exit, last: bool) -> None:
        stdin, self._upstream = self._upstream, None
        theirs = [] if stdin is None else [stdin]
        try:
            stdout = subprocess.DEVNULL
            if not last:
                self._upstream, stdout = os.pipe()
                theirs.append(stdout)
            elif self._launch.capture_stdout:
                stdout = self._collect(result.stdout, theirs)
            report = [self._collect(result.report, theirs)] if self._launch.reports else []
            child = subprocess.Popen(
                ["taskset", "-c", ",".join(map(str, stage.cpus)), *stage.argv],
                stdin=subprocess.DEVNULL if stdin is None else stdin,
                stdout=stdout,
                stderr=self._collect(result.stderr, theirs),
                pass_fds=report,
                env=self._launch.env
                | stage.env
                | ({"BYTELAB_REPORT_FD": str(report[0])} if report else {}),
                cwd=self._launch.cwd,
                process_group=self.children[0].pid if self.children else 0,
            )
        finally:
            for fd in theirs:
                os.close(fd)
        self.children.append(child)
        result.pid = child.pid
        self._running[os.pidfd_open(child.pid)] = result

    def wait(self, outcome: Outcome) -> None:
        """Sleep until every stage has exited and what it wrote has been read."""
        poller = select.poll()
        for fd in (*self._running, *self._streams):
            poller.register(fd, select.POLLIN)
        deadline = self._began + int(self._launch.timeout_s * 1e9)
        while not outcome.flooded:
            left_ms = (deadline - time.monotonic_ns()) / 1e6
            if left_ms <= 0:
                outcome.timed_out = True
                return
            events = poller.poll(min(left_ms, 1e9) if self._running else 0)
            now = time.monotonic_ns()
            if not events and not self._running:
                return
            for fd, _ in events:
                if fd in self._running:
                    self._running.pop(fd).ended_ns = now - self._began
                elif data := os.read(fd, 1 << 16):
                    self._streams[fd] += data
                    outcome.flooded |= len(self._streams[fd]) > MAX_OUTPUT
                    continue
                else:
                    del self._streams[fd]
                poller.unregister(fd)
                os.close(fd)

    def end(self) -> None:
        """Children are reaped only after the kill, so the group's id cannot have been reused."""
        if self.children:
            with contextlib.suppress(ProcessLookupError, PermissionError):
                os.killpg(self.children[0].pid, signal.SIGKILL)
        for child in self.children:
            child.kill()  # it may have left the group
            child.wait()
        for fd in (*self._running, *self._streams, self._upstream):
            if fd is not None:
                os.close(fd)
