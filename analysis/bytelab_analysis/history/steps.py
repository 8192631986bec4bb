"""Finds lasting steps in a series of logarithms. It knows nothing of runs or cells.

Splitting proposes generously, on a series without its spikes. Each proposal is then dated and
tested on the raw values between its neighbours, and the weakest go until all that are left stand.
"""

import math
from dataclasses import dataclass
from itertools import pairwise

import numpy as np
from numpy.typing import NDArray
from scipy.ndimage import median_filter
from scipy.special import stdtr, stdtrit

from bytelab_analysis.stats import ALPHA

Series = NDArray[np.float64]

LASTING = 3  # the fewest runs on either side of a step
_MAD_TO_SIGMA = 1.4826
_MEDIAN_ERROR = 1.2533  # the standard error of a median, over that of a mean
_MAD_EFFICIENCY = 0.37  # the share of the degrees of freedom that a MAD keeps
_ON_THEIR_SIDE = 0.8  # of a level's values must be nearer to it than to the other level
_LEAST_SIGMA = 1e-6  # counts repeat exactly


@dataclass(frozen=True)
class ChangePoint:
    index: int  # of the first value after it
    size: float
    low: float  # its 95% interval
    high: float
    p_value: float  # before any correction


def find_steps(values: Series, least: float, tests: int = 1) -> list[ChangePoint]:
    """Steps larger than `least`. Among `tests` flat series, the chance of any is at most 5%."""
    if len(values) < 2 * LASTING:
        return []
    cuts = _propose(median_filter(values, 2 * LASTING - 1, mode="mirror"), 0, least / 2)
    limit = ALPHA / tests / len(values)
    while cuts:
        for place in range(len(cuts)):
            edges = [0, *cuts, len(values)]
            start, end = edges[place], edges[place + 2]
            cuts[place] = start + _date(values[start:end], cuts[place] - start)
        steps = _test(values, cuts)
        weak = [step for step in steps if abs(step.size) <= least or step.p_value > limit]
        if not weak:
            return steps
        cuts.remove(min(weak, key=lambda step: abs(step.size) / (step.high - step.low)).index)
    return []


def levels(values: Series, cuts: list[int]) -> Series:
    """Each value's stand-in: the median of its stretch between steps."""
    return np.concatenate([np.full(len(part), np.median(part)) for part in np.split(values, cuts)])


def _propose(smooth: Series, offset: int, least: float) -> list[int]:
    """Binary segmentation by least squares, for as long as a stretch spans more than `least`."""
    n = len(smooth)
    if n < 2 * LASTING or np.ptp(smooth) < least:
        return []
    before = np.arange(LASTING, n - LASTING + 1)
    sums = np.cumsum(smooth - smooth.mean())[before - 1]
    gains = sums**2 * n / (before * (n - before))
    if gains.max() < math.log(n) * smooth.var() * 2:
        return []
    cut = int(before[gains.argmax()])
    left, right = _propose(smooth[:cut], offset, least), _propose(smooth[cut:], offset + cut, least)
    return [*left, offset + cut, *right]


def _date(values: Series, cut: int) -> int:
    """The cut that leaves the most values with the level that they are nearer to.

    Values are clipped to the two levels, so that a spike has one vote like any other.
    """
    first, second = np.median(values[:cut]), np.median(values[cut:])
    leaning = np.clip(values, min(first, second), max(first, second)) - (first + second) / 2
    scores = np.cumsum(leaning * np.sign(first - second))[LASTING - 1 : len(values) - LASTING]
    return LASTING + int(scores.argmax())


def _test(values: Series, cuts: list[int]) -> list[ChangePoint]:
    """A t test on medians. Neighbouring nights resemble each other, which widens the errors."""
    residuals = values - levels(values, cuts)
    sigma = max(_MAD_TO_SIGMA * float(np.median(np.abs(residuals))), _LEAST_SIGMA)
    clipped = np.clip(residuals, -3 * sigma, 3 * sigma)
    resemblance = float(clipped[1:] @ clipped[:-1]) / max(float(clipped @ clipped), _LEAST_SIGMA**2)
    # Fitting a level takes some of the resemblance with it.
    resemblance = min(max(resemblance + (len(cuts) + 1) / len(values), 0), 0.9)
    inflation = (1 + resemblance) / (1 - resemblance)
    freedom = max(_MAD_EFFICIENCY * (len(values) - len(cuts) - 1), 2)
    steps = []
    for cut, (before, after) in zip(cuts, pairwise(np.split(values, cuts)), strict=True):
        first, second = float(np.median(before)), float(np.median(after))
        size, halfway = second - first, (first + second) / 2
        error = _MEDIAN_ERROR * sigma * math.sqrt(inflation * (1 / len(before) + 1 / len(after)))
        sides = np.mean((halfway - before) * size > 0), np.mean((after - halfway) * size > 0)
        p_value = 2 * stdtr(freedom, -abs(size) / error) if min(sides) >= _ON_THEIR_SIDE else 1
        reach = float(stdtrit(freedom, 1 - ALPHA / 2)) * error
        steps.append(ChangePoint(cut, size, size - reach, size + reach, float(p_value)))
    return steps
