"""Notices that the lab was suspended: by Ctrl-Z, a frozen cgroup, or a machine that slept."""

import contextlib
import select
import signal
import time
from collections.abc import Iterator

_LONGEST_SLEEP_MS = 500
_OVERSLEPT_NS = 2_000_000_000
_suspensions = 0
_watchers = 0


def count() -> int:
    """Returns a number that differs between two calls if the lab was suspended in between."""
    return _suspensions


def note(*_: object) -> None:
    global _suspensions
    _suspensions += 1


@contextlib.contextmanager
def watching() -> Iterator[None]:
    """Counts suspensions during the block. Only the main thread can hear SIGCONT."""
    global _watchers
    with contextlib.ExitStack() as stack:
        with contextlib.suppress(ValueError):
            stack.callback(signal.signal, signal.SIGCONT, signal.signal(signal.SIGCONT, note))
        _watchers += 1
        try:
            yield
        finally:
            _watchers -= 1


def poll(poller: select.poll, timeout_ms: float) -> list[tuple[int, int]]:
    """Polls, and may return early. A freeze sends no signal: it shows as a sleep that overran."""
    if not _watchers:  # as in a guest, where a counted kernel must not be woken
        return poller.poll(timeout_ms)
    before = time.clock_gettime_ns(time.CLOCK_BOOTTIME)
    events = poller.poll(min(timeout_ms, _LONGEST_SLEEP_MS))
    if time.clock_gettime_ns(time.CLOCK_BOOTTIME) - before > _OVERSLEPT_NS:
        note()
    return events
