"""Runs a command under explain-watch, and yields what that reports."""

import contextlib
import os
import platform
import signal
import subprocess
from collections.abc import Iterator, Sequence
from pathlib import Path

from bytelab.explain.tracing.events import Event, Ready, Refused, decode_event
from bytelab.explain.tracing.inherited import close_handed_over
from bytelab.install import lab
from bytelab.restrictions.refusals import of_ptrace
from bytelab_analysis.errors import InputError

_INTERRUPTIONS = (signal.SIGINT, signal.SIGTERM, signal.SIGHUP, signal.SIGQUIT)
_PASSED_ON = (*_INTERRUPTIONS, signal.SIGUSR1, signal.SIGUSR2, signal.SIGALRM)
_KILL_COMMAND = signal.SIGRTMIN  # to explain-watch, which passes on SIGRTMIN + N as signal N
_LINGERING_S = 0.2  # after its last event, explain-watch may stay to finish a daemon's call


def _kernel_keeps(counters: str) -> bool:
    """Some kernels have the file, and fill it with zeros."""
    try:
        return bool(Path("/proc/self", counters).read_text().strip("0 \n"))
    except OSError:
        return False


def _why_no_samples() -> str:
    """Stopping a free thread can cut its call short, and undoing that takes its registers."""
    if platform.machine() not in ("x86_64", "aarch64"):
        return "sampling needs x86-64 or AArch64"
    missing = [name for name in ("io", "schedstat", "syscall") if not _kernel_keeps(name)]
    return f"sampling needs /proc/PID/{missing[0]}, which this kernel lacks" if missing else ""


class Tracer:
    """The command keeps this process's stdin, stderr and process group.

    The descriptors in `handed_over` become the command's alone, so that a pipe closes when it
    closes it.
    """

    def __init__(
        self, command: Sequence[str], stdout: int, handed_over: Sequence[int] = ()
    ) -> None:
        self.interrupted = False
        self.notes: list[str] = []
        self._way = "sample"
        if reason := _why_no_samples():
            self._way = "all"
            self.notes.append(f"The command was stopped at every call, which is slow: {reason}.")
        if not _kernel_keeps("schedstat"):
            self.notes.append(
                "There is no account of the time, and findings that rest on it are missed: that "
                "needs /proc/PID/schedstat (CONFIG_SCHED_INFO)."
            )
        self._command, self._stdout, self._handed_over = command, stdout, handed_over
        self._watcher: subprocess.Popen[bytes] | None = None  # once it can take signals
        self._signals: list[int] = []
        self._program = lab.provide("explain-watch") / "explain-watch"
        if not self._program.exists():
            raise InputError(f"{self._program} is missing; run `make workloads`")

    def events(self) -> Iterator[Event]:
        """Yields events until the command has ended, and what it left has ended or been let go."""
        ours, theirs = os.pipe()
        with open(ours, "rb") as lines, self._passing_on_signals():
            try:
                watcher = subprocess.Popen(
                    [self._program, str(theirs), self._way, *self._command],
                    stdout=self._stdout,
                    pass_fds=[theirs, *self._handed_over],
                    env=lab.user_environment(),
                )
            finally:
                os.close(theirs)
            try:
                close_handed_over(self._handed_over)
                for line in lines:
                    event = _checked(decode_event(line)) if line.endswith(b"\n") else None
                    if isinstance(event, Ready):
                        self._watcher = watcher
                        self._pass_on()
                    elif event:
                        yield event
            except BaseException:
                watcher.send_signal(_KILL_COMMAND)
                lines.close()
                watcher.wait()
                raise
            with contextlib.suppress(subprocess.TimeoutExpired):
                if watcher.wait(_LINGERING_S) and not self.interrupted:
                    raise OSError(f"explain-watch ended with status {watcher.returncode}")

    def _pass_on(self) -> None:
        while self._watcher and self._signals:
            self._watcher.send_signal(signal.SIGRTMIN + self._signals.pop(0))

    @contextlib.contextmanager
    def _passing_on_signals(self) -> Iterator[None]:
        """What a signal does is for the command to decide, and the trace goes on meanwhile."""

        def receive(number: int, _: object) -> None:
            self.interrupted |= number in _INTERRUPTIONS
            self._signals.append(number)
            self._pass_on()

        heeded = [number for number in _PASSED_ON if signal.getsignal(number) != signal.SIG_IGN]
        handlers = {number: signal.signal(number, receive) for number in heeded}
        try:
            yield
        finally:
            for number, handler in handlers.items():
                signal.signal(number, handler)


def _checked(event: Event) -> Event:
    if isinstance(event, Refused):
        refused = f"ptrace is refused ({event.reason})"
        raise InputError(f"the command cannot be traced here, as {refused}: {of_ptrace()}")
    return event
