"""Finds the bands of slow distances in a screening sweep. It knows nothing of any CPU.

The curve of log times is read as a short repeating pattern, plus local bands on top of it.
"""

import math
from collections import defaultdict
from dataclasses import dataclass

import numpy as np

from bytelab_analysis.cliffs.confirm import MIN_SLOWDOWN
from bytelab_analysis.cliffs.model import PAGE, Band
from bytelab_analysis.cliffs.screen import Floats, Integers, Mask, Measure, sweep

PASSES = 6
_FOLD = 256  # the longest period that repeats often enough to be told from a local band
_FLOOR = math.log(MIN_SLOWDOWN)
_MAX_BANDS = 32
_EDGE_REACH = 4  # distances on each side of an edge that get a closer look
_EDGE_PASSES = 16
_CLOSER_LOOKS = 2
_ANCHORS = 64
_LINE = 64


@dataclass(frozen=True)
class Candidate:
    band: Band
    slow: list[int]  # its distances
    fast: list[int]  # controls, which differ from those in nothing but being outside it
    level: float  # the log of its apparent slowdown


@dataclass(frozen=True)
class Screening:
    ns: Floats  # at every distance
    candidates: list[Candidate]  # the worst first
    refuge: int  # a distance outside every band, as round as possible


def screen_distances(
    measure: Measure, chance: np.random.Generator, passes: int = PASSES
) -> Screening:
    curve = sweep(measure, np.arange(PAGE), passes, chance)
    for _ in range(_CLOSER_LOOKS):
        edges = [end for band, _ in _local_bands(curve) for end in (band.first, band.last)]
        if edges:
            near = np.add.outer(edges, np.arange(-_EDGE_REACH, _EDGE_REACH + 1)) % PAGE
            points = np.union1d(near, chance.integers(PAGE, size=_ANCHORS))
            curve[points] = sweep(measure, points, _EDGE_PASSES, chance, known=curve[points])

    local = _merge_repeats(_local_bands(curve))
    ordinary = ~np.any([_mask(band) for band, _ in local] or [np.zeros(PAGE, bool)], axis=0)
    candidates = [_local_candidate(band, level, ordinary) for band, level in local]
    if periodic := _periodic_band(_pattern(curve)):
        band, level = periodic
        slow, ordinary = ordinary & _mask(band), ordinary & ~_mask(band)
        candidates.append(Candidate(band, _where(slow), _where(ordinary), level))
    candidates = [c for c in candidates if c.slow and c.fast]
    refuge = max(_where(ordinary), key=lambda d: math.gcd(d, PAGE), default=0)
    return Screening(np.exp(curve), sorted(candidates, key=lambda c: -c.level), refuge)


def _where(mask: Mask) -> list[int]:
    return [int(index) for index in np.flatnonzero(mask)]


def _mask(band: Band) -> Mask:
    return (np.arange(PAGE) - band.first) % band.period < band.width


def _pattern(curve: Floats) -> Floats:
    """What every stretch of _FOLD distances has in common; so under half may be in local bands."""
    common: Floats = np.quantile(curve.reshape(-1, _FOLD), 0.4, axis=0, method="lower")
    return common


def _periodic_band(pattern: Floats) -> tuple[Band, float] | None:
    """The repeating run that explains the pattern best, with the shortest period that will do."""
    fits = []
    for period in (1 << shift for shift in range(1, _FOLD.bit_length())):
        folded = pattern.reshape(-1, period).mean(axis=0) - pattern.mean()
        sums = np.concatenate([[0], np.cumsum(np.tile(folded, 2))])
        firsts, widths = np.arange(period)[:, None], np.arange(1, period)
        share = widths / period
        steps = (sums[firsts + widths] - sums[firsts]) / widths / (1 - share)
        explained = np.maximum(steps, 0) ** 2 * share * (1 - share)
        first, extra = map(int, np.unravel_index(explained.argmax(), explained.shape))
        band = Band(first, (first + extra) % period, period)
        fits.append((explained.max(), band, float(steps[first, extra])))
    best = max(fit[0] for fit in fits)
    _, band, level = next(fit for fit in fits if fit[0] >= 0.9 * best)
    return (band, level) if level >= _FLOOR else None


def _local_bands(curve: Floats) -> list[tuple[Band, float]]:
    """Grows a band around the highest point that is left, until no high one is."""
    excess = curve - np.tile(_pattern(curve), PAGE // _FOLD)
    excess -= np.quantile(np.median(excess.reshape(-1, _LINE), axis=1), 0.3)
    free = excess.copy()
    bands: list[tuple[Band, float]] = []
    while len(bands) < _MAX_BANDS and free.max() >= _FLOOR:
        members = _grow(free, int(free.argmax()))
        level = float(np.median(excess[members]))
        free[members] = -np.inf
        if level >= _FLOOR:
            bands.append((Band(int(members[0]), int(members[-1])), level))
    return bands


def _grow(excess: Floats, peak: int) -> Integers:
    """The run around `peak` that best fits a step: each point counts by its side of halfway.

    So one stray point neither splits a band nor extends it, and a lower shelf beside a cliff
    stays a band of its own. Points at -inf are taken, and end the run.
    """
    onwards = np.arange(PAGE // 2)
    members = np.array([peak])
    for _ in range(4):
        halfway = max(float(np.median(excess[members])), _FLOOR) / 2
        before, after = (
            int(np.cumsum(excess[(peak + way * onwards) % PAGE] - halfway).argmax())
            for way in (-1, 1)
        )
        members = np.arange(peak - before, peak + after + 1) % PAGE
    return members


def _merge_repeats(bands: list[tuple[Band, float]]) -> list[tuple[Band, float]]:
    """Equal bands at every multiple of a period longer than _FOLD are one."""
    period = 2 * _FOLD
    while period < PAGE:
        groups = defaultdict(list)
        for band, level in bands:
            groups[band.first % period, band.width, band.period].append((band, level))
        bands = []
        for (first, width, _), group in groups.items():
            if len(group) == PAGE // period:
                merged = Band(first, (first + width - 1) % period, period)
                bands.append((merged, min(level for _, level in group)))
            else:
                bands += group
        period *= 2
    return bands


def _local_candidate(band: Band, level: float, ordinary: Mask) -> Candidate:
    """Its controls are aligned as it is, so that a repeating pattern is not counted twice."""
    slow = np.flatnonzero(_mask(band))
    alike = np.isin(np.arange(PAGE) % _FOLD, slow % _FOLD)
    return Candidate(band, slow.tolist(), _where(ordinary & alike), level)
