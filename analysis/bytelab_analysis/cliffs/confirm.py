"""Measures candidates afresh against their controls, and says which of them stand."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import TypeVar

import numpy as np

from bytelab_analysis import stats
from bytelab_analysis.cliffs.screen import Floats

MIN_SLOWDOWN = 1.3  # anything less is a ripple
_SURELY_OVER = 0.2  # the margin that a cliff's interval must clear
_FIRST_ROUNDS, _MOST_ROUNDS = 20, 60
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
    verdict: stats.Verdict  # `faster` if the fast side is surely so, by more than the margin


def contrast(
    measure: Callable[[Sequence[Point]], Sequence[float]],
    sides: Sequence[tuple[Sequence[Point], Sequence[Point]]],
    rng: np.random.Generator,
    margin: float = _SURELY_OVER,
) -> list[Contrast]:
    """Compares each (slow, fast), with more rounds for those that are still open.

    The verdicts share a 5% chance of an error.
    """
    rule = stats.Rule("sequential", margin, tests=len(sides))
    times: list[list[Floats]] = [[] for _ in sides]
    open_ = list(range(len(sides)))
    for done in range(1, _MOST_ROUNDS + 1):
        if not open_:
            break
        measured = _round(measure, [sides[index] for index in open_], rng)
        for index, pair in zip(open_, measured, strict=True):
            times[index].append(pair)
        if done >= _FIRST_ROUNDS:
            open_ = [i for i in open_ if _summarise(times[i], rule).verdict == "inconclusive"]
    return [_summarise(rounds, rule) for rounds in times]


def _round(
    measure: Callable[[Sequence[Point]], Sequence[float]],
    sides: Sequence[tuple[Sequence[Point], Sequence[Point]]],
    rng: np.random.Generator,
) -> Floats:
    """Each pair's slow and fast time, from one call of `measure`, and so one fresh process."""
    # A pair's points are shuffled among themselves and stay together, so drift hits both.
    pairs = rng.permutation(len(sides))
    turns = np.array([rng.permutation([0, 1] * _DRAWS) for _ in pairs])
    groups = [sides[pair][side] for pair, row in zip(pairs, turns, strict=True) for side in row]
    ns = np.reshape(measure([group[rng.integers(len(group))] for group in groups]), turns.shape)
    times = np.empty((len(sides), 2))
    for side in (0, 1):
        times[pairs, side] = np.median(ns[turns == side].reshape(-1, _DRAWS), axis=1)
    return times


def _summarise(rounds: list[Floats], rule: stats.Rule) -> Contrast:
    slow, fast = np.transpose(rounds)
    ratios = (slow / fast).tolist()
    alone = replace(rule, tests=1).ratio(ratios)
    assert alone.low
    assert alone.high
    slow_ns, fast_ns = float(np.median(slow)), float(np.median(fast))
    verdict = rule.verdict(rule.ratio(ratios))
    return Contrast(alone.median, alone.low, alone.high, slow_ns, fast_ns, verdict)


def standing(contrasts: Sequence[Contrast]) -> list[bool]:
    """Which are cliffs, as opposed to noise or ripples."""
    return [one.verdict == "faster" and one.ratio >= MIN_SLOWDOWN for one in contrasts]
