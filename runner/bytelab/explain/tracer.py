"""Runs a command under explain-watch, and yields what that reports."""

import contextlib
import os
import platform
import signal
import subprocess
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path

from bytelab import lab
from bytelab.explain.events import Event, Refused, decode_event
from bytelab_analysis.errors import InputError

_INTERRUPTIONS = (signal.SIGINT, signal.SIGTERM, signal.SIGHUP)


def _kernel_keeps(counters: str) -> bool:
    """Some kernels have the file, and fill it with zeros."""
    try:
        return bool(Path("/proc/self", counters).read_text().strip("0 \n"))
    except OSError:
        return False


def _why_no_samples() -> str:
    """Stopping a free thread can cut its call short, which repair.c can undo only on x86-64."""
    if platform.machine() != "x86_64":
        return "sampling needs x86-64"
    missing = [name for name in ("io", "schedstat", "syscall") if not _kernel_keeps(name)]
    return f"sampling needs /proc/PID/{missing[0]}, which this kernel lacks" if missing else ""


class Tracer:
    """The command keeps this process's stdin, stderr and process group."""

    def __init__(self, command: Sequence[str], stdout: int, mark: Mapping[str, str]) -> None:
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
        self._command, self._stdout, self._mark = command, stdout, mark
        self._program = lab.bin_dir() / "explain-watch"
        if not self._program.exists():
            raise InputError(f"{self._program} is missing; run `make workloads`")

    def events(self) -> Iterator[Event]:
        """Until the last process has ended, or an interruption has ended them all."""
        ours, theirs = os.pipe()
        with open(ours, "rb") as lines:
            try:
                watcher = subprocess.Popen(
                    [self._program, str(theirs), self._way, *self._command],
                    stdout=self._stdout,
                    pass_fds=[theirs],
                    env={**lab.user_environment(), **self._mark},
                )
            finally:
                os.close(theirs)
            with self._passing_on_interruptions(watcher):
                for line in lines:
                    event = decode_event(line) if line.endswith(b"\n") else None
                    if isinstance(event, Refused):
                        raise InputError(
                            f"the command cannot be traced here ({event.reason}). That needs "
                            "ptrace: kernel.yama.ptrace_scope of at most 1, in a container "
                            "--cap-add SYS_PTRACE, and no other tracer or debugger attached"
                        )
                    if event:
                        yield event
                if watcher.wait() and not self.interrupted:
                    raise OSError(f"explain-watch ended with status {watcher.returncode}")

    @contextlib.contextmanager
    def _passing_on_interruptions(self, watcher: "subprocess.Popen[bytes]") -> Iterator[None]:
        """The watcher then reports its totals before it ends, so nothing seen is lost."""

        def interrupt(*_: object) -> None:
            self.interrupted = True
            watcher.terminate()

        heeded = [number for number in _INTERRUPTIONS if signal.getsignal(number) != signal.SIG_IGN]
        handlers = {number: signal.signal(number, interrupt) for number in heeded}
        try:
            yield
        finally:
            for number, handler in handlers.items():
                signal.signal(number, handler)
            watcher.kill()  # the kernel then kills whatever it traces
            watcher.wait()


def can_trace() -> bool:
    try:
        return bool(list(Tracer(["true"], subprocess.DEVNULL, {}).events()))
    except (InputError, OSError):
        return False
