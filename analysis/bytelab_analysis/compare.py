"""Compares two separate runs, cell by cell.

They share no rounds, so whatever drifted between them looks like a change. A verdict of faster or
slower must therefore also survive Holm's correction for the number of cells.
"""

from collections import Counter
from dataclasses import dataclass, replace
from typing import Any

from bytelab_analysis import stats, unpaired
from bytelab_analysis.differences import differences
from bytelab_analysis.figures import command_line
from bytelab_analysis.model import Manifest
from bytelab_analysis.rundir import Run
from bytelab_analysis.stats import Estimate, Verdict
from bytelab_analysis.summary import Result, Summary

CAVEAT = (
    "Separate runs are unpaired, and weaker evidence than cells of one run: "
    "whatever drifted between them looks like a change."
)
_NOT_ENVIRONMENT = ("started", "finished", "timing", "seed")


@dataclass(frozen=True)
class Change:
    """`ratio` is the candidate's speed over the baseline's: above 1 is faster."""

    baseline: Result
    candidate: Result
    ratio: Estimate
    verdict: Verdict
    note: str = ""  # why there can be no verdict


@dataclass(frozen=True)
class RunComparison:
    differences: list[tuple[str, Any, Any]]  # dotted key, the baseline's value, the candidate's
    changes: list[Change]  # the cells that both measured
    broken: list[Result]  # the candidate's cells that fail, where the baseline's did not
    only_baseline: list[Result]
    only_candidate: list[Result]

    @property
    def judged(self) -> list[Change]:
        return [change for change in self.changes if not change.note]

    @property
    def regressed(self) -> bool:
        return bool(self.broken) or any(change.verdict == "slower" for change in self.changes)

    @property
    def tally(self) -> str:
        """`2 slower, 30 same, 1 newly failing`"""
        seen = Counter("without a verdict" if c.note else c.verdict for c in self.changes)
        seen["newly failing"] = len(self.broken)
        order = ("newly failing", "slower", "faster", "same", "inconclusive", "without a verdict")
        return ", ".join(f"{seen[word]:,} {word}" for word in order if seen[word])


def compare_runs(baseline: Run, candidate: Run, margin: float = stats.MARGIN) -> RunComparison:
    return compare_summaries(Summary(baseline), Summary(candidate), margin)


def compare_summaries(
    baseline: Summary, candidate: Summary, margin: float = stats.MARGIN
) -> RunComparison:
    """Targets meet by name; two runs of one target each meet whatever their targets are."""
    by_target = max(len(side.run.plan.targets) for side in (baseline, candidate)) > 1
    old, new = (
        {(r.experiment, r.name, r.target if by_target else ""): r for r in side.results}
        for side in (baseline, candidate)
    )
    shared = [(old[key], new[key]) for key in old if key in new]
    changes = [_change(a, b, margin) for a, b in shared if a.ok and b.ok]
    broken = [b for a, b in shared if a.status == "ok" and b.status in ("failed", "timeout")]
    told = {id(r) for r in broken} | {id(r) for c in changes for r in (c.baseline, c.candidate)}
    return RunComparison(
        differences(_environment(baseline.run), _environment(candidate.run)) + _commands(shared),
        _corrected(changes, margin),
        broken,
        [
            r
            for key, r in old.items()
            if r.ok and id(r) not in told and id(new.get(key)) not in told
        ],
        [r for r in new.values() if r.ok and id(r) not in told],
    )


def _environment(run: Run) -> Manifest:
    kept = {key: value for key, value in run.manifest.items() if key not in _NOT_ENVIRONMENT}
    return kept | {"rounds": run.plan.rounds}


def _commands(pairs: list[tuple[Result, Result]]) -> list[tuple[str, Any, Any]]:
    """Cells that kept their name while what they run changed."""
    rows = (
        (f"command of {a.experiment} {a.planned.name}", *map(command_line, (a.planned, b.planned)))
        for a, b in pairs
        if a.planned and b.planned
    )
    return list(dict.fromkeys((key, old, new) for key, old, new in rows if old != new))


def _speeds(result: Result) -> list[float]:
    return [sample.speed for sample in result.ok]


def _change(baseline: Result, candidate: Result, margin: float) -> Change:
    ratio = unpaired.shift_interval(_speeds(candidate), _speeds(baseline))
    note = ""
    if (baseline.throughput is None) != (candidate.throughput is None):
        assert baseline.time
        assert candidate.time
        ratio = Estimate(baseline.time.median / candidate.time.median, None, None, ratio.n)
        note = "only one side counted bytes"
    elif "tcg" in (baseline.accel, candidate.accel):
        note = "emulated: timings get no verdict"
    elif baseline.accel != candidate.accel:
        note = "one side ran in a guest and the other did not"
    elif ratio.low is None:
        note = stats.TOO_FEW
    verdict = "inconclusive" if note else stats.verdict(ratio, margin)
    return Change(baseline, candidate, ratio, verdict, note)


def _corrected(changes: list[Change], margin: float) -> list[Change]:
    judged = [change for change in changes if not change.note]
    p_values = [
        unpaired.beyond_margin(_speeds(change.candidate), _speeds(change.baseline), margin)
        if change.verdict in ("faster", "slower")
        else 1.0
        for change in judged
    ]
    stands = {id(change) for change, ok in zip(judged, stats.holm(p_values), strict=True) if ok}
    return [
        change
        if change.verdict == "same" or id(change) in stands
        else replace(change, verdict="inconclusive")
        for change in changes
    ]
