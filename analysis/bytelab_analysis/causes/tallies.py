"""Finds the system calls and page faults whose counts differ between two sides."""

import re
import statistics
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from bytelab_analysis.causes.model import CountChange

_KEPT = 8
_FEWEST_CALLS, _FEWEST_FAULTS = 10, 100
_LEAST_FACTOR = 1.1
# What a cheap call or a fault costs at the very most, and the part of a difference that is worth
# a mention. So 30 more calls are not offered as the cause of a second.
_DEAREST_NS, _LEAST_EXPLAINED = 10_000, 0.02
# One of these can account for any length of time.
_BLOCKING = re.compile(
    r"(clock_)?nanosleep|p?poll|p?select6?|f(data)?sync|sync(fs|_file_range)?|msync|flock|connect"
    r"|execve|v?fork"
)
# Runtimes make these as time passes, so a slower run has more of them whatever the cause.
_BY_THE_CLOCK = re.compile(
    r"futex\w*|sched_yield|nanosleep|epoll_p?wait2?|rt_sigreturn|tgkill|getpid|madvise"
)


@dataclass(frozen=True)
class Tally:
    """The counts of one untimed run."""

    calls: Mapping[str, int]
    complete: bool  # otherwise `calls` holds only the first part of the run
    faults: int
    work: float = 1  # how many units of work the run did


def changed_calls(
    before: Sequence[Tally], after: Sequence[Tally], difference_ns: float, slowdown: float
) -> list[CountChange] | None:
    """Returns None if the sides cannot be compared. `slowdown` is the ratio of their times."""
    whole = [all(tally.complete for tally in side) for side in (before, after)]
    if not any(whole) or not all(tally.calls for tally in (*before, *after)):
        return None
    threaded = all(
        any(name.startswith("futex") for name in side[0].calls) for side in (before, after)
    )
    changes = []
    for name in {name for tally in (*before, *after) for name in tally.calls}:
        counts = [[tally.calls.get(name, 0) for tally in side] for side in (before, after)]
        factor, fewest = _LEAST_FACTOR, _fewest(_FEWEST_CALLS, difference_ns)
        if threaded and _BY_THE_CLOCK.fullmatch(name):
            factor = 2 * max(slowdown, 1 / slowdown)
        elif _BLOCKING.fullmatch(name):
            fewest = 1
        change = _change(name, (before, after), counts, factor, fewest)
        if change and whole[change.after < change.before]:  # the smaller count must be whole
            changes.append(CountChange(name, change.before, change.after, not all(whole)))
    return sorted(changes, key=lambda c: (-abs(c.after - c.before), c.name))[:_KEPT] or (
        [] if all(whole) else None
    )


def changed_faults(
    before: Sequence[Tally], after: Sequence[Tally], difference_ns: float
) -> CountChange | None:
    counts = [[tally.faults for tally in side] for side in (before, after)]
    fewest = _fewest(_FEWEST_FAULTS, difference_ns)
    return _change("page faults", (before, after), counts, _LEAST_FACTOR, fewest)


def _fewest(floor: int, difference_ns: float) -> float:
    return max(floor, _LEAST_EXPLAINED * abs(difference_ns) / _DEAREST_NS)


def _change(
    name: str,
    sides: Sequence[Sequence[Tally]],
    counts: Sequence[Sequence[int]],
    factor: float,
    fewest: float,
) -> CountChange | None:
    """Every run of one side must be clear of every run of the other, by more than their spread.

    The plain counts must differ too: those of a program's start are the same for any work.
    """
    gap = max(min(counts[0]) - max(counts[1]), min(counts[1]) - max(counts[0]))
    if gap < max(fewest, *(max(side) - min(side) for side in counts)):
        return None
    was, now = (
        statistics.fmean(count / tally.work for count, tally in zip(own, side, strict=True))
        for own, side in zip(counts, sides, strict=True)
    )
    return CountChange(name, was, now) if max(was, now) >= factor * min(was, now) else None
