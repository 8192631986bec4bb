"""Whether a cell's time moves steadily from run to run, while the machine's does not.

A shared machine wanders by itself, and a short stretch of wandering can look steady. So the fewer
the runs, the larger the move must be. A state that grows goes on growing, and more runs tell.
"""

import math
import statistics
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import combinations, pairwise

SETTLED_BY = 48  # runs; from here on any steady move beyond the margin counts
_FEWEST, _SOME = 6, 8
_STRETCHES = 12
# Kendall's tau, over the medians of the stretches. A single step gives about a half.
_SUSPECT, _STEADY, _UNBROKEN = 0.6, 0.75, 0.95
_LEAST_MOVE = {_FEWEST: 1.5, 16: 1.25, 32: 1.12, SETTLED_BY: 1}  # from that many runs on


@dataclass(frozen=True)
class Drift:
    factor: float  # the time of its last quarter of runs, over that of its first
    runs: int
    established: bool  # if not, it is only suspected


def find_drift(times: Sequence[float], launches: Sequence[float], margin: float) -> Drift | None:
    """Finds a steady move in a cell's times that the machine's own pace does not share.

    `launches` show that pace: they are how long the machine took to start each run.
    """
    if len(times) < _FEWEST:
        return None
    move, machine = _move(times), _move(launches) if all(launches) else 0
    own = abs(move) - (abs(machine) if move * machine > 0 else 0)
    steadiness = _tau(_medians(times, _STRETCHES)) * math.copysign(1, move)
    if own <= math.log1p(margin) or steadiness < _SUSPECT:
        return None
    least = min(factor for runs, factor in _LEAST_MOVE.items() if runs <= len(times))
    unbroken, large = steadiness >= _UNBROKEN, own >= math.log(least)
    if len(times) < _SOME:
        established = unbroken and large
    else:
        established = unbroken or (large and steadiness >= _STEADY)
    return Drift(math.exp(move), len(times), established)


def _medians(values: Sequence[float], parts: int) -> list[float]:
    parts = min(parts, len(values))
    edges = [len(values) * part // parts for part in range(parts + 1)]
    return [statistics.median(values[start:end]) for start, end in pairwise(edges)]


def _move(values: Sequence[float]) -> float:
    first, *_, last = _medians(values, 4)
    return math.log(last / first)


def _tau(values: Sequence[float]) -> float:
    return statistics.fmean((b > a) - (b < a) for a, b in combinations(values, 2))
