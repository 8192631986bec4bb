"""Screens for a copy that is slow because the page after its source was never touched."""

from collections.abc import Sequence

import numpy as np

from bytelab.cliffs.probe import Point, Probe
from bytelab_analysis.cliffs.model import LINE, MIN_SLOWDOWN, PAGE, Band
from bytelab_analysis.cliffs.screen import sweep

_DISTANCES = 12  # of each alignment
_PASSES = 7


def screen_next_page(
    probe: Probe, operation: str, size: int, usual: Sequence[int], rng: np.random.Generator
) -> tuple[Band, list[Point]] | None:
    """The distances at which it looks slow, and some points there, with the page present.

    `usual` are the distances outside every local band, where no other cliff hides this one.
    """
    if operation.endswith("write"):  # the distances at which its size is cut least
        usual = sorted(usual, key=lambda distance: -distance % PAGE)[: 2 * LINE]
    kinds = [
        (band, [_ending_a_page(operation, size, int(d)) for d in rng.choice(fitting, _DISTANCES)])
        for band in (Band(0, 0, LINE), Band(1, LINE - 1, LINE))
        if (fitting := [distance for distance in usual if band.contains(distance)])
    ]
    if not kinds:
        return None
    present = [point for _, points in kinds for point in points]
    both = [*present, *(point._replace(untouched=True) for point in present)]
    curve = sweep(
        lambda indices: probe.measure([both[index] for index in indices]),
        np.arange(len(both)),
        _PASSES,
        rng,
    )
    with_page, without = curve.reshape(2, len(kinds), _DISTANCES)
    slowdowns = np.exp(np.median(without - with_page, axis=1))
    slow = [kind for kind, ratio in zip(kinds, slowdowns, strict=True) if ratio >= MIN_SLOWDOWN]
    if len(slow) > 1:
        return Band(0, LINE - 1, LINE), present
    return slow[0] if slow else None


def _ending_a_page(operation: str, size: int, distance: int) -> Point:
    """A write's source begins at the offset that gives the distance, so it is cut short."""
    lead = -distance % PAGE if operation.endswith("write") else 0
    return Point(operation, size - lead, distance)
