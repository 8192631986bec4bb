"""One machine's runs in order: what they did together, and what single cells did besides."""

import math
import warnings
from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from bytelab_analysis.decisions.quality import describe_load, is_busy
from bytelab_analysis.history.snapshot import SeriesKey, Snapshot
from bytelab_analysis.history.steps import ChangePoint, Series, find_steps, levels
from bytelab_analysis.results.metrics import METRICS
from bytelab_analysis.rundir.differences import differences
from bytelab_analysis.stats import COUNTED_MARGIN, MARGIN

FEWEST_FOR_DRIFT = 3  # with two cells, one's gain is the other's loss
_MANY_VOTES = 50  # among more, no single one matters


@dataclass(frozen=True)
class Shift:
    """A lasting change. Above 1 is better, in every metric."""

    key: SeriesKey | None  # None when the run as a whole moved
    before: Snapshot  # the last run before it
    after: Snapshot
    ratio: float
    low: float
    high: float

    @property
    def has_ratio(self) -> bool:
        """A figure too small to measure stands as its metric's floor, which gives no ratio."""
        if not (key := self.key):
            return True
        return (
            min(run.medians[key] for run in (self.before, self.after)) > METRICS[key.metric].floor
        )

    @property
    def differences(self) -> list[tuple[str, Any, Any]]:
        """What else changed between those two runs."""
        found = differences(self.before.circumstances, self.after.circumstances)
        if is_busy(self.before.load) != is_busy(self.after.load):
            found.append(("load", describe_load(self.before.load), describe_load(self.after.load)))
        return found


@dataclass(frozen=True)
class Timeline:
    machine: str
    runs: list[Snapshot]
    keys: list[SeriesKey]
    drift: Series  # for each run, the logarithm of its speed over the usual; NaN if unknown
    changes: list[Shift]  # of single cells, with the drift taken out
    whole_shifts: list[Shift]


def build_timelines(snapshots: Iterable[Snapshot], margin: float | None = None) -> list[Timeline]:
    """Runs are ordered by when they started, and else stay as they were given."""
    machines: dict[str, list[Snapshot]] = defaultdict(list)
    for snapshot in sorted(snapshots, key=lambda snapshot: snapshot.started):
        machines[snapshot.machine].append(snapshot)
    keys = {
        m: list({key: 0 for run in runs for key in run.medians}) for m, runs in machines.items()
    }
    tests = sum(map(len, keys.values()))
    return [_timeline(m, machines[m], keys[m], margin, tests) for m in machines if keys[m]]


def _timeline(
    machine: str, runs: list[Snapshot], keys: list[SeriesKey], margin: float | None, tests: int
) -> Timeline:
    signs = np.array([1 if METRICS[key.metric].better == "higher" else -1 for key in keys])
    gains = np.log([[run.medians.get(key, math.nan) for run in runs] for key in keys])
    gains *= signs[:, None]
    timed = np.array([_drifts(key) for key in keys])

    def least(key: SeriesKey | None) -> float:
        usual = COUNTED_MARGIN if key and key.mode.counted else MARGIN
        return math.log1p(usual if margin is None else margin)

    def search(drifts: Series) -> tuple[Series, list[list[ChangePoint]]]:
        own = gains.copy()
        own[timed] -= np.nan_to_num(drifts)
        return own, [_steps(row, least(key), tests) for key, row in zip(keys, own, strict=True)]

    # A cell's own steps would bend the drift, so they are first found roughly. The drift is then
    # measured afresh from the levels between them.
    voters = _voters([key.experiment for key in keys if _drifts(key)])
    rough, _ = _drift((gains - np.nanmedian(gains, axis=1, keepdims=True))[timed], voters)
    residuals = gains.copy()
    for residual, row, steps in zip(residuals, *search(rough), strict=True):
        known = ~np.isnan(row)
        residual[known] -= levels(row[known], [step.index for step in steps])
    drift, by_the_others = _drift(residuals[timed], voters)
    own, found = search(by_the_others)

    changes = [
        shift
        for key, row, steps in zip(keys, own, found, strict=True)
        for shift in _shifts(key, runs, row, steps)
    ]
    changes.sort(key=lambda shift: (shift.after.started, -abs(math.log(shift.ratio))))
    whole = _shifts(None, runs, drift, _steps(drift, least(None), 1))
    return Timeline(machine, runs, keys, drift, changes, whole)


def _drifts(key: SeriesKey) -> bool:
    """Counts and sizes do not follow the machine's pace."""
    return key.unit in ("ns", "ns/B") or METRICS[key.metric].is_speed


def _voters(experiments: Sequence[str]) -> NDArray[np.intp]:
    """For each cell, whose vote on the drift it joins. A large sweep must not outvote the rest."""
    names, places = np.unique(experiments, return_inverse=True)
    return places if len(names) >= FEWEST_FOR_DRIFT else np.arange(len(experiments))


def _drift(residuals: Series, voters: NDArray[np.intp]) -> tuple[Series, Series]:
    """What each run's cells have in common; and for each cell, the same without its own vote.

    A cell that helped to set the drift would seem steadier beside it than it is.
    """
    known = (~np.isnan(residuals)).sum(axis=0) >= FEWEST_FOR_DRIFT
    if not known.any():
        return np.full(len(known), math.nan), np.zeros_like(residuals)
    with warnings.catch_warnings(action="ignore", category=RuntimeWarning):  # runs without figures
        votes = np.array([np.nanmedian(residuals[voters == v], axis=0) for v in np.unique(voters)])
        drift = np.where(known, np.nanmedian(votes, axis=0), math.nan)
        if len(votes) > _MANY_VOTES:
            return drift, drift
        others = np.array([np.nanmedian(np.delete(votes, v, 0), axis=0) for v in range(len(votes))])
    return drift, np.where(known & ~np.isnan(others), others, drift)[voters]


def _steps(row: Series, least: float, tests: int) -> list[ChangePoint]:
    return find_steps(row[~np.isnan(row)], least, tests)


def _shifts(
    key: SeriesKey | None, runs: list[Snapshot], row: Series, steps: list[ChangePoint]
) -> list[Shift]:
    had = [runs[index] for index in np.flatnonzero(~np.isnan(row))]
    return [
        Shift(key, had[s.index - 1], had[s.index], *map(math.exp, (s.size, s.low, s.high)))
        for s in steps
    ]
