"""Finds the bands of slow distances in a screening sweep. It knows nothing of any CPU.

The curve of log times is read as a short repeating pattern, plus slopes and sharp local bands.
"""

import math
from collections import defaultdict
from dataclasses import dataclass, replace

import numpy as np

from bytelab_analysis.cliffs.model import LINE, MIN_SLOWDOWN, PAGE, Band, Edges
from bytelab_analysis.cliffs.screen import Floats, Integers, Mask, Measure, run_around, sweep
from bytelab_analysis.cliffs.slopes import find_slopes

PASSES = 6
_FOLD = 256  # the longest period that repeats often enough to be told from a local band
_FLOOR = math.log(MIN_SLOWDOWN)
_MAX_BANDS = 32
_NARROW, _SPIKE = 8, math.log(2)  # on a slope, a band under this wide must stand this high
_EDGE_REACH = 4  # distances on each side of an edge that get a closer look
_EDGE_PASSES = 16
_CLOSER_LOOKS = 2
_ANCHORS = 64
_HOLE_PERIODS = (8, 16, 32, 64, 128, 256)


@dataclass(frozen=True)
class Candidate:
    band: Band
    slow: list[int]  # its distances
    fast: list[int]  # controls, which differ from those in nothing but being outside it
    level: float  # the log of its apparent slowdown
    edges: Edges | None = None  # of a slope


@dataclass(frozen=True)
class Screening:
    ns: Floats  # at every distance
    candidates: list[Candidate]  # the worst first
    refuge: int  # a distance outside every band, as round as possible
    usual: list[int]  # the distances outside every local band and slope


def screen_distances(measure: Measure, rng: np.random.Generator, passes: int = PASSES) -> Screening:
    curve = sweep(measure, np.arange(PAGE), passes, rng)
    for _ in range(_CLOSER_LOOKS):
        excess = _excess(curve)
        slopes, sloping = find_slopes(excess)
        edges = [end for b, _ in _sharp_bands(excess, sloping) for end in (b.first, b.last)]
        edges += _where(sloping > 0) if slopes else []  # on a slope, any distance may be the edge
        if edges:
            near = np.add.outer(edges, np.arange(-_EDGE_REACH, _EDGE_REACH + 1)) % PAGE
            points = np.union1d(near, rng.integers(PAGE, size=_ANCHORS))
            curve[points] = sweep(measure, points, _EDGE_PASSES, rng, known=curve[points])

    candidates, ordinary = _local_candidates(_excess(curve))
    usual = _where(ordinary)
    if periodic := _periodic_band(_pattern(curve)):
        band, level = periodic
        slow, ordinary = ordinary & _mask(band), ordinary & ~_mask(band)
        candidates.append(Candidate(band, _where(slow), _where(ordinary), level))
    candidates = [c for c in candidates if c.slow and c.fast]
    refuge = max(_where(ordinary), key=lambda d: math.gcd(d, PAGE), default=0)
    return Screening(np.exp(curve), sorted(candidates, key=lambda c: -c.level), refuge, usual)


def _where(mask: Mask) -> list[int]:
    return [int(index) for index in np.flatnonzero(mask)]


def _mask(band: Band) -> Mask:
    return ((np.arange(PAGE) - band.first) % band.period < band.width) & ~_holes(band)


def _holes(band: Band) -> Mask:
    return np.arange(PAGE) % band.holes == 0 if band.holes else np.zeros(PAGE, bool)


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


def _excess(curve: Floats) -> Floats:
    """Each distance's log slowdown, beyond what the repeating pattern explains."""
    excess = curve - np.tile(_pattern(curve), PAGE // _FOLD)
    return excess - float(np.quantile(np.median(excess.reshape(-1, LINE), axis=1), 0.3))


def _local_candidates(excess: Floats) -> tuple[list[Candidate], Mask]:
    """The slopes and the sharp bands, and the distances that none of them touches."""
    slopes, sloping = find_slopes(excess)
    sharp = [
        (_with_holes(band, level, excess), level)
        for band, level in _merge_repeats(_sharp_bands(excess, sloping))
    ]
    soft = [(_with_holes(slope.band, slope.level, excess), slope) for slope in slopes]
    in_sharp, on_slope = np.zeros(PAGE, bool), sloping > 0
    for band, _ in sharp:
        in_sharp |= _mask(band)
    for band, _ in soft:
        on_slope &= ~_holes(band)
    ordinary = ~(in_sharp | on_slope)

    def candidate(band: Band, slow: Mask, level: float, edges: Edges | None) -> Candidate:
        """Its controls are aligned as it is, so that a repeating pattern is not counted twice."""
        alike = np.isin(np.arange(PAGE) % _FOLD, np.flatnonzero(slow) % _FOLD)
        return Candidate(band, _where(slow), _where(ordinary & alike), level, edges)

    found = [candidate(band, _mask(band), level, None) for band, level in sharp]
    found += [candidate(band, _mask(band) & ~in_sharp, s.level, s.edges) for band, s in soft]
    return found, ordinary


def _with_holes(band: Band, level: float, excess: Floats) -> Band:
    """A band may spare the distances that are multiples of a vector or of a cache line."""
    members = np.flatnonzero(_mask(band))
    for period in _HOLE_PERIODS:
        spared = excess[members[members % period == 0]] < level / 2
        if len(spared) >= 2 and spared.mean() >= 0.75:
            return replace(band, holes=period)
    return band


def _sharp_bands(excess: Floats, sloping: Floats) -> list[tuple[Band, float]]:
    """Grows a band around the highest point that is left, until no high one is."""
    excess = excess - sloping
    free = excess.copy()
    bands: list[tuple[Band, float]] = []
    while len(bands) < _MAX_BANDS and free.max() >= _FLOOR:
        members = _grow(free, int(free.argmax()))
        level = float(np.median(excess[members]))
        free[members] = -np.inf
        # A stray point on a slope would be confirmed, since the slope under it is slow.
        stray = len(members) < _NARROW and sloping[members].any() and level < _SPIKE
        if level >= _FLOOR and not stray:
            bands.append((Band(int(members[0]), int(members[-1])), level))
    return bands


def _grow(excess: Floats, peak: int) -> Integers:
    """The run around `peak` that stays above half its own height.

    So a lower shelf beside a cliff stays a band of its own. Points at -inf are taken already.
    """
    members = np.array([peak])
    for _ in range(4):
        members = run_around(excess, peak, max(float(np.median(excess[members])), _FLOOR) / 2)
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
