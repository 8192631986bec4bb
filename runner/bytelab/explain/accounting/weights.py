"""Lets the calls watched on either side of a gap stand for those that were made during it.

They do so only where they agree with what is known of the gap: the kernel's counts of calls and
bytes, and the calls that were sampled. Time that no watched call resembles stays unexplained.
"""

from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass, field
from statistics import median

from bytelab.explain.accounting.activity import Watched
from bytelab.explain.tracing import syscalls
from bytelab.explain.tracing.events import File, Gap

WINDOW_CALLS = 24  # watched in one sampling window, as in tools/tracer/stops.c
_ALIKE = 3  # the most by which the mean sizes of a window's calls and a gap's may differ
_LEAST_CALL_NS = 400
_SHORT_CODE = 0.5  # the time between calls, as a part of the time in them

Sampled = tuple[str, File | None]  # a call's name, and its descriptor


@dataclass
class Unwatched:
    """A gap, and the time that its samples give to each call."""

    gap: Gap
    kernel_ns: Counter[Sampled] = field(default_factory=Counter)
    wait_ns: Counter[Sampled] = field(default_factory=Counter)
    user_ns: float = 0


class Weigher:
    """Holds one thread's calls back until their weights are known, and passes them on in order."""

    def __init__(self, release: Callable[[Watched], None]) -> None:
        self._release = release
        self._before: list[Watched] = []
        self._gap: Unwatched | None = None
        self._after: list[Watched] = []

    def add(self, watched: Watched) -> None:
        (self._after if self._gap else self._before).append(watched)
        if len(self._after) >= WINDOW_CALLS:
            self._close_gap()
        while len(self._before) > WINDOW_CALLS:
            self._release(self._before.pop(0))

    def add_gap(self, gap: Unwatched) -> None:
        self._close_gap()
        self._gap = gap

    def finish(self) -> None:
        self._close_gap()
        for watched in self._before:
            self._release(watched)
        self._before = []

    def _close_gap(self) -> None:
        if self._gap:
            _spread(self._gap, self._before, self._after)
            self._gap = None
        if self._after:
            for watched in self._before:
                self._release(watched)
            self._before, self._after = self._after, []


def _spread(unwatched: Unwatched, before: list[Watched], after: list[Watched]) -> None:
    gap = unwatched.gap
    own_ns = _own_times(before, unwatched) | _own_times(after, unwatched)
    counted: dict[Watched, float] = {}
    for names, calls, moved in (
        (syscalls.COUNTED_READS, gap.reads, gap.read_bytes),
        (syscalls.COUNTED_WRITES, gap.writes, gap.written_bytes),
    ):
        for window in (after, before) if calls else ():
            alike = [watched for watched in window if watched.call.name in names]
            if alike and (weight := _weight(alike, calls, moved)):
                # The other calls of that window are taken to keep in step with these.
                others = (w for w in window if _does_io(w) and not (_is_counted(w) or w in counted))
                counted |= dict.fromkeys([*others, *alike], weight)
                break

    leading_ns = {w: w.user_ns / w.weight * weight for w, weight in counted.items()}
    scale = min(1, unwatched.user_ns / (sum(leading_ns.values()) or 1))
    for watched, user_ns in leading_ns.items():
        watched.user_ns += user_ns * scale

    timed: Counter[Watched] = Counter()
    for in_kernel, samples in ((True, unwatched.kernel_ns), (False, unwatched.wait_ns)):
        for sampled, ns in samples.items():
            alike = _resembling(sampled, own_ns, counted)
            if not in_kernel:
                unexpired = [w for w in alike if not syscalls.timed_out(w.call.name, w.call.result)]
                alike = [w for w in alike if w.wait_ns] or [w for w in unexpired if w in counted]
            total_ns = sum(own_ns[watched] for watched in alike)
            for watched in alike:
                share = ns * own_ns[watched] / total_ns
                if in_kernel:
                    watched.kernel_ns += share
                    watched.sampled_ns += share
                else:
                    watched.wait_ns += share
                timed[watched] += round(share)
    for watched, each_ns in own_ns.items():
        by_time = timed[watched] / each_ns if _does_io(watched) else 0
        if _is_counted(watched):  # it cannot stand for more calls than the kernel counted
            reads = watched.call.name in syscalls.COUNTED_READS
            by_time = min(by_time, (gap.reads if reads else gap.writes) / len(own_ns))
        watched.weight += counted.get(watched, by_time)


def _own_times(window: list[Watched], unwatched: Unwatched) -> dict[Watched, float]:
    """Returns what one call like each of a window's takes when it is not watched.

    On a busy machine a stop can cost many times what was taken off for it. What is left of it
    lengthens a call and the user code before that call alike. If the gap shows that code to be
    short beside the calls, the two can be told apart.
    """
    own_ns = {watched: watched.ns / watched.weight for watched in window}
    in_calls_ns = unwatched.kernel_ns.total() + unwatched.wait_ns.total()
    if window and unwatched.user_ns < _SHORT_CODE * in_calls_ns:
        code, usual_ns = unwatched.user_ns / in_calls_ns, median(own_ns.values())
        between_ns = median(watched.user_ns / watched.weight for watched in window)
        stop_ns = max(between_ns - code * usual_ns, 0) / (1 - code)
        for watched, ns in own_ns.items():
            scatter_ns = min(max(ns - usual_ns, 0), stop_ns)  # stops vary by about their own cost
            own_ns[watched] = ns - stop_ns - scatter_ns
    return {watched: max(ns, _LEAST_CALL_NS) for watched, ns in own_ns.items()}


def _is_counted(watched: Watched) -> bool:
    return watched.call.name in syscalls.COUNTED_READS | syscalls.COUNTED_WRITES


def _does_io(watched: Watched) -> bool:
    """Tells whether the call does input or output, or is a pause between such calls.

    A runtime's own calls, for locks and signals, come too unevenly to count.
    """
    call = watched.call
    return (
        bool(call.file or call.path)
        or call.name in syscalls.SYNCS
        or call.name == "sched_yield"
        or syscalls.timed_out(call.name, call.result)
    )


def _weight(alike: list[Watched], calls: int, moved: int) -> float:
    """Returns how many of the gap's calls each one stands for, or 0 if their sizes are unlike."""
    theirs = moved / calls + 1
    ours = sum(max(watched.call.result, 0) for watched in alike) / len(alike) + 1
    return calls / len(alike) if theirs / _ALIKE <= ours <= theirs * _ALIKE else 0


def _resembling(
    sampled: Sampled, candidates: dict[Watched, float], counted: dict[Watched, float]
) -> list[Watched]:
    """Returns the watched calls that are like a sampled one: the same call on the same file.

    Failing those, they are calls on another file, in a window that fits the kernel's counts.
    """
    name, file = sampled
    named = [watched for watched in candidates if watched.call.name == name]
    same = [w for w in named if not file or (w.call.file and w.call.file.inode == file.inode)]
    fitting = [
        w for w in named if w in counted and file and w.call.file and w.call.file.kind == file.kind
    ]
    return [watched for watched in same if watched in counted] or same or fitting
