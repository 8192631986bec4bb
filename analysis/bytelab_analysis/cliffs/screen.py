"""Cheap, noisy estimates of many points, with drift taken out. They only ever pick candidates."""

from collections.abc import Callable, Sequence

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from numpy.typing import NDArray

Floats = NDArray[np.float64]
Integers = NDArray[np.int64]
Mask = NDArray[np.bool_]
# The nanoseconds of one call at each point, measured in the order given.
Measure = Callable[[Sequence[int]], Sequence[float]]

_DRIFT_WINDOW = 41  # consecutive measurements that share a level
_DRIFT_STRIDE = 4


def sweep(
    measure: Measure,
    points: Integers,
    passes: int,
    rng: np.random.Generator,
    known: Floats | None = None,
) -> Floats:
    """Each point's log time. With `known`, earlier estimates, the result is on their scale.

    Every pass has its own order, so whatever neighbours in time have in common is drift.
    """
    orders = np.array([rng.permutation(len(points)) for _ in range(passes)])
    times = np.log(np.asarray(measure(points[orders.ravel()].tolist()))).reshape(orders.shape)

    def levels(values: Floats) -> Floats:
        by_point = np.take_along_axis(values, np.argsort(orders, axis=1), axis=1)
        trim = passes // 4
        middle: Floats = np.sort(by_point, axis=0)[trim : passes - trim].mean(axis=0)
        return middle

    residuals = times - (levels(times) if known is None else known)[orders]
    return levels(times - _running_median(residuals.ravel()).reshape(times.shape))


def run_around(values: Floats, peak: int, level: float) -> Integers:
    """The distances around `peak` over which the values exceed `level` by most in all.

    So one stray point neither splits a run nor extends it. A value of -inf ends it.
    """
    onwards = np.arange(len(values) // 2)
    before, after = (
        int(np.cumsum(values[(peak + way * onwards) % len(values)] - level).argmax())
        for way in (-1, 1)
    )
    return np.arange(peak - before, peak + after + 1) % len(values)


def _running_median(values: Floats) -> Floats:
    padded = np.pad(values, _DRIFT_WINDOW // 2, mode="reflect")
    windows = sliding_window_view(padded, _DRIFT_WINDOW)[::_DRIFT_STRIDE]
    middles = np.sort(windows, axis=1)[:, _DRIFT_WINDOW // 2]
    return np.repeat(middles, _DRIFT_STRIDE)[: len(values)]
