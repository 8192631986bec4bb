"""Measures candidates afresh against their controls, and says which of them stand."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import TypeVar

import numpy as np

from bytelab_analysis import stats

MIN_SLOWDOWN = 1.3  # anything less is a ripple
_SURELY_OVER = 1.2  # what the sign test must show
_ROUNDS = 20
_DRAWS = 5  # points of each side in a round

Point = TypeVar("Point")


@dataclass(frozen=True)
class Contrast:
    """`ratio` is the slow side's time over the fast side's."""

    ratio: float
    low: float
    high: float
    slow_ns: float
    fast_ns: float
    p_value: float


def contrast(
    measure: Callable[[Sequence[Point]], Sequence[float]],
    sides: Sequence[tuple[Sequence[Point], Sequence[Point]]],
    chance: np.random.Generator,
) -> list[Contrast]:
    """Compares each (slow, fast). A round is one call of `measure`, and so one fresh process."""
    if not sides:
        return []
    times = np.empty((_ROUNDS, len(sides), 2))
    for rounds_times in times:
        # A pair's points are shuffled among themselves and stay together, so drift hits both.
        pairs = chance.permutation(len(sides))
        turns = np.array([chance.permutation([0, 1] * _DRAWS) for _ in pairs])
        groups = [sides[pair][side] for pair, row in zip(pairs, turns, strict=True) for side in row]
        ns = np.reshape(
            measure([group[chance.integers(len(group))] for group in groups]), turns.shape
        )
        for side in (0, 1):
            rounds_times[pairs, side] = np.median(ns[turns == side].reshape(-1, _DRAWS), axis=1)
    return [_summarise(*pair.T.tolist()) for pair in times.swapaxes(0, 1)]


def _summarise(slow: list[float], fast: list[float]) -> Contrast:
    ratios = [a / b for a, b in zip(slow, fast, strict=True)]
    ratio = stats.ratio_interval(ratios)
    low, high = ratio.low or min(ratios), ratio.high or max(ratios)
    p_value = stats.sign_test(ratios, _SURELY_OVER)
    return Contrast(
        ratio.median, low, high, float(np.median(slow)), float(np.median(fast)), p_value
    )


def standing(contrasts: Sequence[Contrast]) -> list[bool]:
    """Which are cliffs, with at most a 5% chance that any of those is false."""
    passed = stats.holm([one.p_value for one in contrasts])
    return [sure and one.ratio >= MIN_SLOWDOWN for sure, one in zip(passed, contrasts, strict=True)]
