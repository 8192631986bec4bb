"""Measures candidates afresh against their controls, and says which of them stand.

This is an ordinary run, kept in memory: each candidate is an experiment, and its two sides are the
cells. A call takes microseconds and a process milliseconds, so one process serves a whole round.
"""

import math
import statistics
from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from itertools import groupby
from typing import TypeVar

import numpy as np

from bytelab.plan import further_trials, set_rounds
from bytelab.run.rounds import run_unsaved
from bytelab.run.sampling import summary_so_far
from bytelab.run.target import Batch
from bytelab_analysis.cliffs.model import MIN_SLOWDOWN
from bytelab_analysis.model import NATIVE, Cell, Experiment, Plan, Sample, Trial
from bytelab_analysis.stats import Verdict
from bytelab_analysis.summary import Comparison, Summary, paired_ratios

Point = TypeVar("Point")
Measure = Callable[[Sequence[Point]], Sequence[float]]  # a call's ns at each point, in one process

_SURELY_OVER = 0.2  # the margin that a cliff's interval must clear
_FIRST_ROUNDS, _MOST_ROUNDS = 20, 60
_WAVE = 5  # rounds between two looks at the verdicts
_TURNS = 5  # of each side in a round, each at another of its points
_CALLS = 1000  # that a sample stands for, since its time is a whole number of nanoseconds
_SIDES = ("slow", "fast")


@dataclass(frozen=True)
class Contrast:
    """`ratio` is the slow side's time over the fast side's."""

    ratio: float
    low: float
    high: float
    slow_ns: float
    fast_ns: float
    verdict: Verdict  # `faster` if the fast side is surely so, by more than the margin


def contrast(
    measure: Measure[Point],
    sides: Sequence[tuple[Sequence[Point], Sequence[Point]]],
    rng: np.random.Generator,
    margin: float = _SURELY_OVER,
) -> list[Contrast]:
    """Compares each (slow, fast), with more rounds for those that are still open.

    The verdicts share a 5% chance of an error.
    """
    # With a budget, the intervals hold at any stop. The limit here is on rounds, and not on time.
    plan = Plan(int(rng.integers(1 << 32)), 0, [], [], [], margin=margin, budget_s=math.inf)
    plan.joint = True
    points: dict[str, Sequence[Point]] = {}  # by Cell.id
    for number, pair in enumerate(sides):
        plan.experiments.append(Experiment(str(number), "cliffs", baseline={"name": "slow"}))
        for name, side in zip(_SIDES, pair, strict=True):
            plan.cells.append(cell := Cell(str(number), name, {"name": name}, command=[]))
            points[cell.id] = side
    set_rounds(plan, _FIRST_ROUNDS)
    run = run_unsaved(plan, partial(_in_one_process, measure, points, rng), _next_wave)
    return [_figures(comparison) for comparison in Summary(run).comparisons]


def standing(contrasts: Sequence[Contrast]) -> list[bool]:
    """Says which contrasts are cliffs, as opposed to noise or ripples."""
    return [one.verdict == "faster" and one.ratio >= MIN_SLOWDOWN for one in contrasts]


def _in_one_process(
    measure: Measure[Point],
    points: Mapping[str, Sequence[Point]],
    rng: np.random.Generator,
    batch: Batch,
) -> Iterator[list[Sample]]:
    """An experiment's two cells take shuffled turns, and each one's sample is its middle turn."""
    turns: list[str] = []
    for _, pair in groupby((cell for cell, _ in batch), lambda cell: cell.experiment):
        turns += rng.permutation([cell.id for cell in pair] * _TURNS).tolist()
    drawn = [points[turn][int(rng.integers(len(points[turn])))] for turn in turns]
    times: dict[str, list[float]] = defaultdict(list)
    for turn, ns in zip(turns, measure(drawn), strict=True):
        times[turn].append(ns)
    for cell, trial in batch:
        sample = Sample(trial.id, cell.experiment, cell.name, trial.round, "ok", params=cell.params)
        sample.ns, sample.ops = round(statistics.median(times[cell.id]) * _CALLS), _CALLS
        yield [sample]


def _next_wave(plan: Plan, samples: list[Sample]) -> list[Trial]:
    undecided = {
        comparison.candidate.experiment
        for comparison in summary_so_far(plan, samples).comparisons
        if comparison.verdict == "inconclusive" and comparison.ratio.n < _MOST_ROUNDS
    }
    wave = {(cell.id, NATIVE): _WAVE for cell in plan.cells if cell.experiment in undecided}
    return further_trials(plan, wave)


def _figures(joint: Comparison) -> Contrast:
    """The verdict shares its error rate with the others, but the interval shown is a plain 95%."""
    fast, slow = joint.candidate, joint.baseline
    alone = fast.rule.ratio(paired_ratios(fast, slow))
    assert alone.low
    assert alone.high
    slow_ns, fast_ns = (statistics.median(s.ns / s.ops for s in side.ok) for side in (slow, fast))
    return Contrast(alone.median, alone.low, alone.high, slow_ns, fast_ns, joint.verdict)
