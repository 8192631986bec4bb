"""Screens one operation, and turns what looks slow into experiments that can confirm it."""

import platform
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from bytelab.cliffs.next_page import screen_next_page
from bytelab.cliffs.probe import Point, Probe
from bytelab_analysis.cliffs.bands import Candidate, screen_distances
from bytelab_analysis.cliffs.model import PAGE, Band, Cliff, Curve
from bytelab_analysis.cliffs.screen import Floats
from bytelab_analysis.cliffs.steps import SIZES, SizeStep, screen_sizes
from bytelab_analysis.cliffs.sufferers import who_suffers

_COPIES = ("rep-movsb", "memcpy")  # in user space; the others are system calls
_CALL_SIZE = 2 * PAGE  # enough for the copy to show beside the call, and it fits any pipe
_HYBRID = "use a vector loop, the lab's `hybrid` copy"


class Remedy(NamedTuple):
    action: str
    points: list[Point]
    distance: int | None = None


@dataclass(frozen=True)
class Suspect:
    cliff: Cliff  # without its figures
    slow: list[Point]
    fast: list[Point]
    remedies: list[Remedy]  # the simplest first


def screen(
    probe: Probe, operation: str, rng: np.random.Generator, passes: int
) -> tuple[list[Curve], list[Suspect]]:
    size = PAGE if operation in _COPIES else _CALL_SIZE
    found = screen_distances(
        lambda distances: probe.measure([Point(operation, size, d) for d in distances]),
        rng,
        passes,
    )
    curves = [Curve(operation, "distance", _compact(found.ns), size=size)]
    suspects = [_band_suspect(probe, operation, size, c, found.refuge) for c in found.candidates]
    if operation in _COPIES:
        # A threshold matters most where the algorithm behind it is at its worst.
        worst = found.candidates[0].slow if found.candidates else [1]
        for distance in dict.fromkeys((worst[len(worst) // 2], found.refuge)):
            ns, steps = _screen_sizes(probe, operation, distance, rng)
            curves.append(Curve(operation, "size", _compact(ns), SIZES.tolist(), distance=distance))
            suspects += [_step_suspect(operation, distance, step, found.refuge) for step in steps]
    source_is_ours = not operation.endswith("read")
    if source_is_ours and (slow := screen_next_page(probe, operation, size, found.usual, rng)):
        suspects.append(_next_page_suspect(operation, size, *slow))
    return curves, suspects


def _screen_sizes(
    probe: Probe, operation: str, distance: int, rng: np.random.Generator
) -> tuple[Floats, list[SizeStep]]:
    def measure(sizes: Sequence[int]) -> list[float]:
        return probe.measure([Point(operation, size, distance) for size in sizes])

    return screen_sizes(measure, rng)


def _compact(ns: Floats) -> list[float]:
    """Three significant digits; a whole number takes less room in JSON without its `.0`."""
    return [round(value) if value >= 100 else float(f"{value:.3g}") for value in ns.tolist()]


def _move(slow: Point, refuge: int) -> Remedy:
    if slow.operation in _COPIES:
        place = (
            f"{refuge:,} bytes further into its page than" if refuge else "at the page offset of"
        )
        action = f"put the destination {place} the source"
    else:
        offset = -refuge % PAGE if slow.operation.endswith("write") else refuge
        action = f"put the buffer at page offset {offset:,}" if offset else "page-align the buffer"
    return Remedy(action, [slow._replace(distance=refuge)], refuge)


def _band_suspect(
    probe: Probe, operation: str, size: int, found: Candidate, refuge: int
) -> Suspect:
    slow, fast = ([Point(operation, size, d) for d in side] for side in (found.slow, found.fast))
    band, libc = found.band, platform.libc_ver()[0] or "this libc"
    victims = who_suffers(operation, band, probe.malloc_offset, libc)
    cliff = Cliff(
        operation, "distance", band.first, band.last, 1, 1, 1, band.period, size, sufferers=victims
    )
    cliff = replace(cliff, holes=band.holes, edges=found.edges)
    return Suspect(cliff, slow, fast, [_move(slow[0], refuge)])


def _next_page_suspect(operation: str, size: int, band: Band, present: list[Point]) -> Suspect:
    victims = "a source that ends where the touched memory does, as at the end of a heap or mapping"
    cliff = Cliff(
        operation, "next-page", band.first, band.last, 1, 1, 1, band.period, size, sufferers=victims
    )
    slow = [point._replace(untouched=True) for point in present]
    return Suspect(cliff, slow, present, [Remedy("touch the page after the source once", present)])


def _step_suspect(operation: str, distance: int, step: SizeStep, refuge: int) -> Suspect:
    slow, fast = Point(operation, step.slow, distance), Point(operation, step.fast, distance)
    if step.slow > step.fast:
        victims = f"copies of over {step.fast:,} B, such as a buffer that has just grown past that"
        action = f"copy in pieces of at most {step.fast:,} B"
        remedies = [Remedy(action, [slow._replace(piece=step.fast)])]
    else:
        victims = f"copies that stop short of {step.fast:,} B"
        remedies = [Remedy(f"copy {step.fast:,} B, if both buffers have room", [fast])]
    if distance != refuge:
        remedies.append(_move(slow, refuge))
    remedies.append(Remedy(_HYBRID, [slow._replace(operation="hybrid")]))
    cliff = Cliff(
        operation, "size", step.first, step.last, 1, 1, 1, 0, step.slow, distance, sufferers=victims
    )
    return Suspect(cliff, [slow], [fast], remedies)
