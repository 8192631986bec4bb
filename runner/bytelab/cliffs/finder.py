"""Maps this machine's cliffs: screens each operation, then confirms all candidates afresh."""

import time
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from bytelab.cliffs.confirm import contrast, standing
from bytelab.cliffs.probe import Probe
from bytelab.cliffs.suspects import Suspect, screen
from bytelab.execute.executor import Executor
from bytelab.execute.processes.failures import NoResult
from bytelab_analysis.cliffs.bands import PASSES
from bytelab_analysis.cliffs.model import OPERATIONS, Cliff, CliffMap, Curve, Skipped, Workaround
from bytelab_analysis.stats import MARGIN

_HURRIED_PASSES = 3


def find_cliffs(
    executor: Executor, seed: int, operations: Sequence[str] = OPERATIONS, seconds: float = 20
) -> CliffMap:
    """An operation that cannot be probed is listed in the result's `skipped`; nothing is raised.

    Screening gets half of `seconds`. On a machine too slow for that, later sweeps get fewer passes.
    """

    def skip(operation: str, problem: NoResult) -> Skipped:
        return Skipped(operation, executor.scrub(str(problem)), failed=problem.status != "skipped")

    probe, rng = Probe(executor), np.random.default_rng(seed)
    curves: list[Curve] = []
    suspects: list[Suspect] = []
    skipped: list[Skipped] = []
    began = time.monotonic()
    for done, operation in enumerate(operations):
        late = time.monotonic() - began > seconds / 2 * (done + 1) / len(operations)
        try:
            drawn, found = screen(probe, operation, rng, _HURRIED_PASSES if late else PASSES)
        except NoResult as problem:
            skipped.append(skip(operation, problem))
        else:
            curves += drawn
            suspects += found
    try:
        cliffs = _confirm(probe, suspects, rng)
    except NoResult as problem:
        screened = CliffMap([], curves).screened
        return CliffMap([], skipped=[*skipped, *(skip(name, problem) for name in screened)])
    cliffs.sort(key=lambda cliff: (operations.index(cliff.operation), cliff.axis, -cliff.slowdown))
    return CliffMap(cliffs, curves, skipped)


def _confirm(probe: Probe, suspects: list[Suspect], rng: np.random.Generator) -> list[Cliff]:
    contrasts = contrast(probe.measure, [(s.slow, s.fast) for s in suspects], rng)
    judged = zip(suspects, contrasts, standing(contrasts), strict=True)
    confirmed = [(suspect, figures) for suspect, figures, stands in judged if stands]
    workarounds = _try_remedies(probe, [suspect for suspect, _ in confirmed], rng)
    return [
        replace(
            suspect.cliff,
            slowdown=round(figures.ratio, 3),
            low=round(figures.low, 3),
            high=round(figures.high, 3),
            slow_ns=round(figures.slow_ns, 1),
            fast_ns=round(figures.fast_ns, 1),
            workaround=workaround,
        )
        for (suspect, figures), workaround in zip(confirmed, workarounds, strict=True)
    ]


def _try_remedies(
    probe: Probe, suspects: list[Suspect], rng: np.random.Generator
) -> list[Workaround | None]:
    """Finds, for each suspect, the simplest remedy that clearly helps."""
    trials = [(index, remedy) for index, s in enumerate(suspects) for remedy in s.remedies]
    sides = [(suspects[index].slow, remedy.points) for index, remedy in trials]
    gains = contrast(probe.measure, sides, rng, MARGIN)
    chosen: dict[int, Workaround] = {}
    for (index, remedy), gain in zip(trials, gains, strict=True):
        if gain.verdict == "faster":
            speedup, low, high = (round(value, 3) for value in (gain.ratio, gain.low, gain.high))
            chosen.setdefault(index, Workaround(remedy.action, speedup, low, high, remedy.distance))
    return [chosen.get(index) for index in range(len(suspects))]
