"""Cheap, noisy estimates of many points, with drift taken out. They only ever pick candidates."""

from collections.abc import Callable, Sequence

import numpy as np
from numpy.typing import NDArray
from scipy.ndimage import median_filter

Floats = NDArray[np.float64]
Integers = NDArray[np.int64]
Mask = NDArray[np.bool_]
# The nanoseconds of one call at each point, measured in the order given.
Measure = Callable[[Sequence[int]], Sequence[float]]

_DRIFT_WINDOW = 41  # consecutive measurements that share a level


def sweep(
    measure: Measure,
    points: Integers,
    passes: int,
    chance: np.random.Generator,
    known: Floats | None = None,
) -> Floats:
    """Each point's log time. With `known`, earlier estimates, the result is on their scale.

    Every pass has its own order, so whatever neighbours in time have in common is drift.
    """
    orders = np.array([chance.permutation(len(points)) for _ in range(passes)])
    times = np.log(np.asarray(measure(points[orders.ravel()].tolist()))).reshape(orders.shape)

    def levels(values: Floats) -> Floats:
        by_point = np.take_along_axis(values, np.argsort(orders, axis=1), axis=1)
        trim = passes // 4
        middle: Floats = np.sort(by_point, axis=0)[trim : passes - trim].mean(axis=0)
        return middle

    residuals = times - (levels(times) if known is None else known)[orders]
    drift = median_filter(residuals.ravel(), size=_DRIFT_WINDOW, mode="reflect")
    return levels(times - drift.reshape(times.shape))
