"""Finds out what perf may do here by trying it: settings alone do not tell."""

import contextlib
import os
import re
import shutil
import subprocess
import tempfile
import time
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from functools import cache
from pathlib import Path

from bytelab.perf.attach import attached
from bytelab.perf.unwinding import unwinding
from bytelab.restrictions import refusals
from bytelab_analysis.perf.layout import KERNEL_MARK, Count
from bytelab_analysis.perf.script import ScriptReader
from bytelab_analysis.perf.stat import parse_stat
from bytelab_analysis.perf.tool import PLAIN_ENV, PerfError, script_lines

INSTALL = "install perf (linux-perf on Debian, linux-tools-$(uname -r) on Ubuntu)"
ALLOW = refusals.ALLOW_PERF
_LOCK_MORE = "run `sudo prlimit --pid $$ --memlock=unlimited`"

_BASIC_EVENTS = ("cycles", "instructions")
_CACHE_EVENTS = ("L1-dcache-loads", "L1-dcache-load-misses", "L1-dcache-prefetches")
_REFUSED = re.compile(r"(?i)permission|not permitted|paranoid|access to performance|privilege")


@dataclass(frozen=True)
class PerfAccess:
    perf: str = ""  # its path; empty if it is not installed
    recording: bool = False
    kernel_frames: bool = False  # with their names
    hardware_counters: bool = False
    reason: str = ""  # why there is no recording, or no kernel frames; else empty
    remedy: str = ""


def probe_perf(search_path: str | None = None) -> PerfAccess:
    """Tries perf with a real recording. `search_path` is a PATH, by default this process's."""
    perf = shutil.which("perf", path=search_path)
    if not perf:
        return PerfAccess(reason="perf was not found", remedy=INSTALL)
    try:
        kernel_frames = _records_kernel_frames(perf)
    except PerfError as error:
        cause, remedy = diagnosed(error)
        return PerfAccess(perf, reason=f"perf cannot record: {cause}", remedy=remedy)
    cause, remedy = refusals.of_kernel_frames()
    return PerfAccess(
        perf,
        recording=True,
        kernel_frames=kernel_frames,
        hardware_counters=bool(hardware_events(perf)),
        reason="" if kernel_frames else f"user space only: {cause}",
        remedy="" if kernel_frames else remedy,
    )


def diagnosed(error: PerfError) -> refusals.Refusal:
    """perf words every refusal alike, whatever its cause."""
    if "mapping pages" in (said := str(error)):
        return refusals.Refusal("its buffers exceed `ulimit -l`", _LOCK_MORE)
    if _REFUSED.search(said):
        return refusals.of_perf()
    remedy = INSTALL if "not found" in said else "see whether `perf record true` works"
    return refusals.Refusal(said, remedy)


def usual_sampling(perf: str, frequency: int) -> list[str]:
    event = "cycles" if hardware_events(perf) else "cpu-clock"
    return [f"--event={event}", f"--freq={frequency}"]


@contextlib.contextmanager
def recording(
    perf: str, output: Path, sampling: list[str], env: Mapping[str, str], unwinds: bool = False
) -> Iterator[None]:
    """Records this thread and what it starts. Raises PerfError.

    Stacks follow frame pointers, unless it `unwinds` a copy of the top of each one.

    Where perf may not sample the kernel it falls back to user space by itself, but still asks for
    the kernel's part of each stack, which current kernels refuse.
    """
    sampling = [*sampling, "--inherit", "--clockid=monotonic"]
    lean = ["--no-buildid", "--no-buildid-cache", "--no-bpf-event"]  # each would add up to a second
    command = [perf, "record", f"--output={output}", *sampling, *lean]
    with contextlib.ExitStack() as stack:
        command += stack.enter_context(unwinding()) if unwinds else ["-g"]
        try:
            stack.enter_context(attached(command, env))
        except PerfError as error:
            if not _REFUSED.search(str(error)):
                raise
            output.unlink(missing_ok=True)  # or perf would keep it as .old
            stack.enter_context(attached([*command, "--user-callchains"], env))
        yield


@cache
def hardware_events(perf: str) -> tuple[str, ...]:
    """Returns the events worth asking for: none without a PMU, or with one that stays at 0."""
    for events in (_BASIC_EVENTS + _CACHE_EVENTS, _BASIC_EVENTS):
        if counts := _try_counting([perf], ",".join(events)):
            return events if any(count.value for count in counts) else ()
    return ()


@cache
def tracing_command(perf: str) -> tuple[str, ...] | None:
    """Returns the words that start perf for tracepoints, or None if those are out of reach.

    perf mounts tracefs where it is missing, and leaves it there, unless the mount is private.
    """
    mounted = any(map(os.path.ismount, ("/sys/kernel/tracing", "/sys/kernel/debug")))
    command = (perf,) if mounted else ("unshare", "--mount", perf)
    counts = _try_counting([*command], "raw_syscalls:sys_enter")
    return command if any(count.value for count in counts) else None


def _try_counting(command: list[str], events: str) -> list[Count]:
    try:
        done = subprocess.run(
            [*command, "stat", "--field-separator=;", f"--event={events}", "--", "true"],
            stdin=subprocess.DEVNULL,
            capture_output=True,
            env=os.environ | PLAIN_ENV,
            timeout=60,
        )
    except (OSError, subprocess.TimeoutExpired):
        return []
    return parse_stat(done.stderr.decode(errors="replace"))


def _records_kernel_frames(perf: str) -> bool:
    with tempfile.TemporaryDirectory(prefix="bytelab-perf-") as folder:
        data = Path(folder, "perf.data")
        with recording(perf, data, usual_sampling(perf, 1999), os.environ):
            _work_on_both_sides()
        samples = list(ScriptReader().samples(script_lines(perf, data)))
    if not samples:
        raise PerfError("it took no samples")
    return any(f.symbol and f.name.endswith(KERNEL_MARK) for s in samples for f in s.frames)


def _work_on_both_sides() -> None:
    """Spends some 30 ms of CPU time, in the kernel and out of it."""
    until = time.thread_time() + 0.03
    while time.thread_time() < until:
        sum(os.urandom(4096))
