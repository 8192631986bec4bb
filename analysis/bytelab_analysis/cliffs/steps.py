"""Finds the sizes at which one more byte changes a copy's time abruptly.

Outgrowing a cache is a slope, which vanishes when the search narrows to one byte. A change of
algorithm is a step, which does not.
"""

from dataclasses import dataclass

import numpy as np

from bytelab_analysis.cliffs.model import MIN_SLOWDOWN
from bytelab_analysis.cliffs.screen import Floats, Integers, Measure, sweep

SIZES: Integers = np.unique(np.round(2 ** np.arange(3, 21.01, 0.25)).astype(np.int64))
_PASSES = 7
_FAN = 16  # pieces into which a gap is cut, at each turn of the search
_MIN_NS = 10  # a smaller step is one more branch or cache line, and no cliff
_MAX_STEPS = 4
_FLOOR = np.log(MIN_SLOWDOWN)


@dataclass(frozen=True)
class SizeStep:
    """The sizes from `first` to `last` are slow. `slow` and `fast` are a byte apart."""

    first: int
    last: int
    slow: int
    fast: int


def screen_sizes(measure: Measure, rng: np.random.Generator) -> tuple[Floats, list[SizeStep]]:
    """The nanoseconds at each of SIZES, and the candidates."""
    curve = sweep(measure, SIZES, _PASSES, rng)
    jumps = _jumps(SIZES, curve)
    gaps = [int(g) for g in np.argsort(-np.abs(jumps))[:_MAX_STEPS] if abs(jumps[g]) >= _FLOOR]
    edges = {
        gap: edge
        for gap in sorted(gaps)
        if (edge := _narrow(measure, SIZES[gap : gap + 2], int(np.sign(jumps[gap])), rng))
    }
    steps: list[SizeStep] = []
    for gap, edge in edges.items():
        if jumps[gap] > 0:
            last = _end_of_rise(curve, gap)
            falls = [e - 1 for g, e in edges.items() if jumps[g] < 0 and gap < g <= last]
            steps.append(SizeStep(edge, falls[0] if falls else int(SIZES[last]), edge, edge - 1))
        elif not any(step.last == edge - 1 for step in steps):
            steps.append(SizeStep(int(SIZES[_start_of_fall(curve, gap)]), edge - 1, edge - 1, edge))
    return np.exp(curve), steps


def _jumps(sizes: Integers, curve: Floats) -> Floats:
    """For each gap, the change in a byte's time. It is 0 where a call's fixed cost explains it."""
    change, growth = np.diff(curve), np.diff(np.log(sizes))
    jumps = np.where(change > 0, np.maximum(change - growth, 0), change - growth)
    return np.where(np.abs(np.diff(np.exp(curve))) >= _MIN_NS, jumps, 0)


def _narrow(measure: Measure, ends: Integers, sign: int, rng: np.random.Generator) -> int | None:
    """The first size past the step between `ends`, or None if it turns out to be a slope."""
    while True:
        sizes = np.unique(np.linspace(ends[0], ends[1], _FAN + 1).astype(np.int64))
        curve = sweep(measure, sizes, _PASSES, rng)
        # The split with the least variance on its two sides; single gaps are too noisy to go by.
        left = np.arange(1, len(sizes))
        lift = np.cumsum(curve.mean() - curve)[:-1] / np.sqrt(left * (len(sizes) - left))
        gap = int((sign * lift).argmax())
        if sign * _jumps(sizes, curve)[gap] < _FLOOR / 2:
            return None
        ends = sizes[gap : gap + 2]
        if ends[1] - ends[0] == 1:
            return int(ends[1])


def _end_of_rise(curve: Floats, gap: int) -> int:
    """The last of SIZES before a byte's cost is back halfway to what it was below the step."""
    cost = curve - np.log(SIZES)
    recovered = np.flatnonzero(cost[gap + 1 :] < (cost[gap] + cost[gap + 1]) / 2)
    return gap + int(recovered[0]) if len(recovered) else len(SIZES) - 1


def _start_of_fall(curve: Floats, gap: int) -> int:
    """The first of the SIZES that take longer than the larger size just past the step."""
    quicker = np.flatnonzero(curve[:gap] <= curve[gap + 1])
    return int(quicker[-1]) + 1 if len(quicker) else 0
