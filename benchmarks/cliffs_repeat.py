"""Runs the cliff finder five times: how long it takes, and whether each cliff comes back.

Run it with .venv/bin/python on a quiet machine. Given runs, it times nothing, and searches their
saved distance curves five times with fresh noise instead. Exits 1 if a search takes over 20 s, or
unless each cliff of 1.5x or more is in four searches with at least 80% of the same distances.
"""

import argparse
import subprocess
import sys
import time
from collections.abc import Iterator, Sequence
from pathlib import Path

import msgspec
import numpy as np

from bytelab.cliffs.confirm import contrast, standing
from bytelab_analysis.cliffs.bands import screen_distances
from bytelab_analysis.cliffs.model import PAGE, Cliff, CliffMap, Curve, load_cliffs

RUNS, NEEDED = 5, 4
LIMIT_S = 20
MAJOR = 1.5
OVERLAP = 0.8


def same(one: Cliff, other: Cliff) -> bool:
    if (one.operation, one.axis) != (other.operation, other.axis):
        return False
    if one.axis == "size":  # only the end at the step is exact
        return one.size == other.size
    ours, theirs = ({d for d in range(PAGE) if cliff.contains(d)} for cliff in (one, other))
    return len(ours & theirs) >= OVERLAP * len(ours | theirs)


def repeats(searches: list[list[Cliff]]) -> bool:
    """Prints each cliff with how often it came back. True if all the major ones did."""

    def returns(cliff: Cliff) -> int:
        return sum(any(same(cliff, other) for other in search) for search in searches)

    left, steady = [cliff for search in searches for cliff in search], True
    while left:
        typical = max(left, key=returns)
        slowdowns = [cliff.slowdown for cliff in left if same(typical, cliff)]
        left = [cliff for cliff in left if not same(typical, cliff)]
        print(
            f"{returns(typical)} of {RUNS}: {typical.operation}: {typical.where}: "
            f"{min(slowdowns):.2f}x to {max(slowdowns):.2f}x"
        )
        # One search may draw a cliff differently, if the four others agree about it.
        redrawn = len(slowdowns) == 1 and any(
            (cliff.operation, cliff.axis) == (typical.operation, "distance")
            and cliff.contains((typical.first + typical.last) // 2 | 1)
            and returns(cliff) == NEEDED
            for search in searches
            for cliff in search
        )
        steady &= returns(typical) >= NEEDED or max(slowdowns) < MAJOR or redrawn
    return steady


def search_again(curve: Curve, seed: int, noise: float) -> Iterator[Cliff]:
    rng, ns = np.random.default_rng(seed), np.array(curve.ns)

    def measure(distances: Sequence[int]) -> Sequence[float]:
        return list(ns[list(distances)] * np.exp(rng.normal(0, noise, len(distances))))

    candidates = screen_distances(measure, rng).candidates
    contrasts = contrast(measure, [(c.slow, c.fast) for c in candidates], rng)
    for found, figures, stands in zip(candidates, contrasts, standing(contrasts), strict=True):
        if stands:
            band, ratios = found.band, (figures.ratio, figures.low, figures.high)
            where = (curve.operation, curve.axis, band.first, band.last)
            yield Cliff(*where, *ratios, band.period, holes=band.holes, edges=found.edges)


def saved_curves_repeat(run: Path, noise: float) -> bool:
    saved = load_cliffs(run) or sys.exit(f"{run} has no cliffs.json")
    curves = [curve for curve in saved.curves if curve.axis == "distance"]
    print(f"{run}:")
    return repeats(
        [[c for curve in curves for c in search_again(curve, seed, noise)] for seed in range(RUNS)]
    )


def this_machine_repeats() -> bool:
    seconds, searches = [], []
    for _ in range(RUNS):
        began = time.monotonic()
        output = subprocess.check_output([sys.executable, "-m", "bytelab", "cliffs", "--json"])
        seconds.append(time.monotonic() - began)
        searches.append(msgspec.json.decode(output, type=CliffMap).cliffs)
    steady = repeats(searches)
    print(f"wall time: {min(seconds):.1f} s to {max(seconds):.1f} s")
    return steady and max(seconds) <= LIMIT_S


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("runs", nargs="*", type=Path, metavar="RUN")
    parser.add_argument("--noise", type=float, default=0.2, help="of a saved time (default: 0.2)")
    options = parser.parse_args()
    passed = [saved_curves_repeat(run, options.noise) for run in options.runs]
    return int(not all(passed or [this_machine_repeats()]))


if __name__ == "__main__":
    sys.exit(main())
