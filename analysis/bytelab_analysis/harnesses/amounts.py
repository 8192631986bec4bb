"""Puts a score into a sample's whole numbers, so that it is compared as any other speed is."""

import math
import statistics
from collections.abc import Sequence
from dataclasses import dataclass, replace

from bytelab_analysis.harnesses.reading import Reading
from bytelab_analysis.model import SCORE

_MOST_PLACES = 9  # a rate's 10**(9 + places) ns must fit in 63 bits
_PRECISION = 1e-12
_LEAST_WHOLE = 10**6  # so that a mean of samples, rounded to whole ns, still has its digits


@dataclass(frozen=True)
class Amounts:
    """Only the quotient of `ns` and `bytes` or `ops` means anything: it is the score."""

    ns: int
    bytes: int
    ops: int
    metrics: dict[str, int | float]


def amounts_of(reading: Reading, wall_ns: int = 1) -> Amounts:
    """A score that is no speed becomes a metric, and leaves `ns` to the time of its run."""
    metrics: dict[str, int | float] = dict(reading.metrics)
    if not reading.scale.is_speed:
        return Amounts(wall_ns, 0, 0, metrics | {SCORE: reading.value})
    whole, per = _as_fraction(reading.value, _LEAST_WHOLE if reading.scale.unit == "ns" else 1)
    if reading.scale.unit == "ns":
        return Amounts(whole, 0, per, metrics)
    if reading.scale.unit == "B/s":
        return Amounts(per * 10**9, whole, 0, metrics)
    return Amounts(per * 10**9, 0, whole, metrics)


def _as_fraction(value: float, least: int) -> tuple[int, int]:
    """A whole number of at least `least`, and the power of ten that divides it to give `value`."""
    for places in range(_MOST_PLACES + 1):
        whole = round(value * 10**places)
        if whole >= least and math.isclose(whole, value * 10**places, rel_tol=_PRECISION):
            break
    return max(whole, 1), 10**places


def middle(readings: Sequence[Reading]) -> Reading:
    """One reading for the repetitions of one process, which are not independent: their median."""
    if troubled := [reading for reading in readings if reading.problem]:
        return troubled[0]
    names = dict.fromkeys(name for reading in readings for name in reading.metrics)
    return replace(
        readings[0],
        value=statistics.median(reading.value for reading in readings),
        metrics={
            name: statistics.median(r.metrics[name] for r in readings if name in r.metrics)
            for name in names
        },
        operations=sum(reading.operations for reading in readings),
        bytes=sum(reading.bytes for reading in readings),
    )
