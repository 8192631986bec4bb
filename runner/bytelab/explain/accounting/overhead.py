"""What tracing itself costs, so that it can be left out of the account."""

import statistics
from collections import deque
from typing import NamedTuple

from bytelab.explain.tracing.events import Call, Span

_RECENT_CALLS = 32
_MOST_DRIFT = 2  # of a stop's cost, from what it was before the command started


class Untraced(NamedTuple):
    cpu_ns: float
    queued_ns: float
    wait_ns: float


class Overhead:
    """A stop costs the thread CPU time, and keeps it off its CPU for longer still."""

    def __init__(self) -> None:
        self.stop_cpu_ns = 0.0
        self._stop_wait_ns = 0.0
        self._reference_ns = 0.0
        self._recent: deque[Span] = deque(maxlen=_RECENT_CALLS)
        self._idle: list[float] = []
        self._in_call = 1.0  # what the stop within a call costs, as a part of the one between calls
        self._seen = 0
        self._held_ns = 0.0
        self._held_until_ns = 0.0

    def learn(self, call: Call, idle: bool) -> None:
        """Most calls follow each other at once, so the time between two is that of a stop.

        A program that computes between all its calls would look like dear stops, so the cost is
        bounded by that of the `idle` calls that the tracer makes before the command.
        """
        if idle and call.name == "getppid":
            self._idle.append(call.span.cpu_ns / max(call.before.cpu_ns, 1))
            self._in_call = statistics.median(self._idle)
        self._recent.append(call.before)
        self._seen += 1
        if idle or not self._seen % 8:
            cpu_ns = statistics.median(span.cpu_ns for span in self._recent)
            self._reference_ns = cpu_ns if idle else self._reference_ns
            self.stop_cpu_ns = min(cpu_ns, _MOST_DRIFT * self._reference_ns)
            self._stop_wait_ns = statistics.median(map(_asleep_ns, self._recent))

    def untraced(
        self, span: Span, stops: int, may_wait: bool, ended_ns: int, in_call: bool = False
    ) -> Untraced:
        """What a span would have taken without its stops. The rest of it counts as held up.

        Each stop takes a time slice, so only with more did the thread sleep or lose its CPU.
        """
        cpu_ns = max(
            0.0, span.cpu_ns - stops * self.stop_cpu_ns * (self._in_call if in_call else 1)
        )
        own_slices = max(0, span.slices - stops)
        queued_ns = span.queued_ns * own_slices / max(span.slices, 1)
        wait_ns = max(0.0, _asleep_ns(span) - stops * self._stop_wait_ns)
        real = Untraced(cpu_ns, queued_ns, wait_ns if may_wait and own_slices else 0)
        began_ns = max(ended_ns - max(0.0, span.wall_ns - sum(real)), self._held_until_ns)
        if ended_ns > began_ns:  # threads that are held at the same time delay the command once
            self._held_ns += ended_ns - began_ns
            self._held_until_ns = ended_ns
        return real

    def clock_ns(self, at_ns: int) -> int:
        """The time on a clock that stands still while the command is held up."""
        return at_ns - round(self._held_ns)


def _asleep_ns(span: Span) -> int:
    return max(0, span.wall_ns - span.held_ns - span.cpu_ns - span.queued_ns)
