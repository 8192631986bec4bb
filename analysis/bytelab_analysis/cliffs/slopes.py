"""Finds soft cliffs: slowdowns that fade over many distances, and so have no exact edge.

Cut into sharp bands, a slope would give other bands in every run. Here it is one finding, whose
edges are where it passes a stated share of its own height.
"""

import math
from dataclasses import dataclass

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from bytelab_analysis.cliffs.model import MIN_SLOWDOWN, PAGE, Band, Edges
from bytelab_analysis.cliffs.screen import Floats, Integers, run_around

_FLOOR = math.log(MIN_SLOWDOWN)
_ALWAYS_SLOW = math.log(2)
_WINDOW = 17  # of the running median, which hides holes and stray points
_SIDE = 8, 32  # the fewest and most distances on each side of an edge that say if it is sharp
_NARROWEST = 32
_MAX_PEAKS = 32


@dataclass(frozen=True)
class Slope:
    band: Band
    edges: Edges
    level: float  # the log of the band's apparent slowdown


def find_slopes(excess: Floats) -> tuple[list[Slope], Floats]:
    """`excess` is each distance's log slowdown. Also returns the part of it that slopes explain."""
    rest, explained = excess.copy(), np.zeros(PAGE)
    slopes: list[Slope] = []
    for _ in range(_MAX_PEAKS):
        smooth = np.sort(_windows(rest), axis=1)[:, _WINDOW // 2]
        peak = int(smooth.argmax())
        if smooth[peak] < _FLOOR:
            break
        body = run_around(rest, peak, smooth[peak] / 2)
        top = _top(rest, smooth, body)
        sides = [_around_edge(rest, body, way) for way in (-1, 1)]
        if len(body) < _NARROWEST or all(
            inside - outside >= 0.4 * top for inside, outside in sides
        ):
            # A sharp band is levelled, since it may stand on a slope.
            rest[body] = min(max(outside for _, outside in sides), top / 2)
            continue
        slopes.append(_slope(rest, peak, top))
        foot = run_around(rest, peak, _FLOOR / 4)
        # The highest level nearby, or a step of the slope's own would leave a thin band behind.
        explained[foot] += np.maximum(_windows(smooth).max(axis=1)[foot], 0)
        rest[foot] = 0
    return [slope for slope in slopes if slope.level >= _FLOOR], explained


def _windows(values: Floats) -> Floats:
    return sliding_window_view(np.pad(values, _WINDOW // 2, mode="wrap"), _WINDOW)


def _top(excess: Floats, smooth: Floats, body: Integers) -> float:
    """The level of its highest third. The single highest point would mostly be noise."""
    count = max(len(body) // 3, 1)
    start = int(np.convolve(smooth[body], np.ones(count), mode="valid").argmax())
    return float(np.median(excess[body[start : start + count]]))


def _around_edge(excess: Floats, body: Integers, way: int) -> tuple[float, float]:
    """The levels just inside and just outside the first edge (way -1) or the last (1)."""
    side = int(np.clip(len(body) // 8, *_SIDE))
    inside = body[::-way][:side]
    outside = (inside[0] + way * np.arange(1, side + 1)) % PAGE
    return float(np.median(excess[inside])), float(np.median(excess[outside]))


def _slope(excess: Floats, peak: int, top: float) -> Slope:
    """The band is what lies within a ripple of the top, where a slope is usually steepest.

    It never reaches below half the height, and it leaves out nothing that is twice as slow.
    """
    cut = min(max(top - _FLOOR, top / 2), _ALWAYS_SLOW)
    levels = ((cut + min(top, 2 * cut)) / 2, cut, min(cut / 2, _FLOOR))
    inner, band, outer = (run_around(excess, peak, level) for level in levels)
    return Slope(
        Band(int(band[0]), int(band[-1])),
        Edges((int(outer[0]), int(inner[0])), (int(inner[-1]), int(outer[-1]))),
        float(np.median(excess[band])),
    )
