"""Splits a side's time among user code, the kernel and waiting, and finds the parts that moved."""

import math
import statistics
from collections.abc import Callable, Sequence

from bytelab_analysis.causes.model import Part, TimeSplit
from bytelab_analysis.stats import median_interval

_STANDARD_ERRORS = 3
_LEAST_EXPLAINED = 0.15  # of the difference
_ERROR_PER_SPREAD = 1.86  # from a median absolute deviation to the error of a median
_PARALLEL = 1.1  # CPUs kept busy

Reading = Callable[[TimeSplit], float]
Pairs = Sequence[tuple[TimeSplit, TimeSplit]]  # the baseline and the other side, in one round
_PARTS: dict[Part, Reading] = {
    "user": lambda run: run.user,
    "kernel": lambda run: run.kernel,
    "waiting": lambda run: run.waiting,
}


def split_of_run(elapsed: float, user: float, kernel: float, work: float = 1) -> TimeSplit:
    waiting = max(elapsed - user - kernel, 0)
    return TimeSplit(elapsed / work, user / work, kernel / work, waiting / work)


def without_slowest(runs: Sequence[TimeSplit]) -> list[TimeSplit]:
    """Drops the slowest quarter, where other programs' interference lies."""
    return sorted(runs, key=lambda run: run.elapsed)[: len(runs) - len(runs) // 4]


def mean_split(runs: Sequence[TimeSplit]) -> TimeSplit:
    """Medians would not do: the kernel splits CPU time by ticks, so a short run's is all in one."""
    elapsed = statistics.fmean(run.elapsed for run in runs)
    return TimeSplit(elapsed, *(statistics.fmean(map(read, runs)) for read in _PARTS.values()))


def mean_and_error(runs: Sequence[TimeSplit], read: Reading) -> tuple[float, float]:
    values = [read(run) for run in runs]
    error = statistics.stdev(values) / math.sqrt(len(values)) if values[1:] else 0
    return statistics.fmean(values), error


def cpu_time(split: TimeSplit) -> float:
    return split.user + split.kernel


def cpus_busy(split: TimeSplit) -> float:
    return cpu_time(split) / split.elapsed


def paired_change(pairs: Pairs, read: Reading) -> tuple[float, float]:
    """Returns the median change within a round and its standard error, or 0 if it is not clear.

    Noise that both sides of a round share cancels, so it tells far smaller changes than means do.
    """
    changes = [read(after) - read(before) for before, after in pairs]
    found = median_interval(changes) if changes else None
    if not (found and found.low and found.high and found.low * found.high > 0):
        return 0, 0
    spread = statistics.median(abs(change - found.median) for change in changes)
    error = _ERROR_PER_SPREAD * spread / math.sqrt(len(changes))
    return found.median, min(error, abs(found.median) / 4)  # that it is not 0 is known by now


def moved_parts(
    before: Sequence[TimeSplit], after: Sequence[TimeSplit], pairs: Pairs = ()
) -> list[Part]:
    """Returns the parts that moved beyond noise, the largest change first."""
    old, new = mean_split(before), mean_split(after)
    least = _LEAST_EXPLAINED * abs(new.elapsed - old.elapsed)

    def change(read: Reading) -> float:
        """A change within rounds counts only if the means, which are shown, went the same way."""
        paired = paired_change(pairs, read)[0]
        return _change(before, after, read) or (
            paired if paired * (read(new) - read(old)) > 0 else 0
        )

    changes = {part: abs(change(read)) for part, read in _PARTS.items()}
    if max(cpus_busy(old), cpus_busy(new)) > _PARALLEL:
        overlap = abs(_change(before, after, cpus_busy)) / max(cpus_busy(old), cpus_busy(new))
        changes["parallelism"] = overlap * max(old.elapsed, new.elapsed)
    moved = sorted((p for p in changes if changes[p] > least), key=lambda part: -changes[part])
    # The kernel splits CPU time by ticks, so a small change may show only in the sum.
    return moved or (["cpu"] if abs(change(cpu_time)) > least else [])


def _change(before: Sequence[TimeSplit], after: Sequence[TimeSplit], read: Reading) -> float:
    """Returns 0 for a change that is within the noise."""
    (was, old_error), (now, new_error) = (mean_and_error(runs, read) for runs in (before, after))
    is_clear = abs(now - was) > _STANDARD_ERRORS * math.hypot(old_error, new_error)
    return now - was if is_clear else 0
