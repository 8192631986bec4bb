"""Compares two separate runs, cell by cell.

They share no rounds, so whatever drifted between them looks like a change. The interval of a cell
that seems to have changed is therefore widened for the number of cells, and judged again.
"""

from collections import Counter
from dataclasses import dataclass, replace
from typing import Any

from bytelab_analysis import stats
from bytelab_analysis.decisions.quality import describe_load, is_busy, others_share
from bytelab_analysis.rundir import Run
from bytelab_analysis.rundir.differences import differences
from bytelab_analysis.stats import Estimate
from bytelab_analysis.summary import Comparison, Result, Summary, compare
from bytelab_analysis.wording.environments import definitions
from bytelab_analysis.wording.figures import command_line

CAVEAT = (
    "Separate runs are unpaired, and weaker evidence than cells of one run: "
    "whatever drifted between them looks like a change."
)
_NOT_ENVIRONMENT = ("started", "finished", "timing", "seed", "load", "format")
_LOADS_APART = 0.1  # of the CPUs


@dataclass(frozen=True)
class RunComparison:
    differences: list[tuple[str, Any, Any]]  # dotted key, the baseline's value, the candidate's
    changes: list[Comparison]  # the cells that both measured
    broken: list[Result]  # the candidate's cells that fail, where the baseline's did not
    only_baseline: list[Result]
    only_candidate: list[Result]

    @property
    def judged(self) -> list[Comparison]:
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
    changes = _changes([(a, b) for a, b in shared if a.ok and b.ok], candidate, margin)
    broken = [b for a, b in shared if a.status == "ok" and b.status in ("failed", "timeout")]
    told = {id(r) for r in broken} | {id(r) for c in changes for r in (c.baseline, c.candidate)}
    return RunComparison(
        _loads(baseline.run, candidate.run)
        + differences(_environment(baseline.run), _environment(candidate.run))
        + _commands(shared),
        changes,
        broken,
        [
            r
            for key, r in old.items()
            if r.ok and id(r) not in told and id(new.get(key)) not in told
        ],
        [r for r in new.values() if r.ok and id(r) not in told],
    )


def _environment(run: Run) -> dict[str, Any]:
    kept = {key: value for key, value in run.manifest.items() if key not in _NOT_ENVIRONMENT}
    return kept | {"rounds": run.plan.rounds} | definitions(run.plan)


def _loads(baseline: Run, candidate: Run) -> list[tuple[str, Any, Any]]:
    """No two loads are equal, so they are listed where one is high or they are clearly apart."""
    old, new = (run.manifest.get("load", {}) for run in (baseline, candidate))
    apart = old and new and abs(others_share(old) - others_share(new)) >= _LOADS_APART
    if apart or is_busy(old) or is_busy(new):
        return [("load", describe_load(old), describe_load(new))]
    return []


def _commands(pairs: list[tuple[Result, Result]]) -> list[tuple[str, Any, Any]]:
    """Cells that kept their name while what they run changed."""
    rows = (
        (f"command of {a.experiment} {a.planned.name}", *map(command_line, (a.planned, b.planned)))
        for a, b in pairs
        if a.planned and b.planned
    )
    return list(dict.fromkeys((key, old, new) for key, old, new in rows if old != new))


def _changes(
    pairs: list[tuple[Result, Result]], summary: Summary, margin: float
) -> list[Comparison]:
    def judged(baseline: Result, candidate: Result, tests: int) -> Comparison | None:
        rule = replace(candidate.rule, margin=margin, tests=tests)
        if found := compare(candidate, baseline, "run", summary.metric(candidate), rule):
            return summary.weighed(found)
        if baseline.scale or candidate.scale:
            return None
        if baseline.time and candidate.time and baseline.moves_bytes != candidate.moves_bytes:
            rounds = min(baseline.time.n, candidate.time.n)
            ratio = Estimate(baseline.time.median / candidate.time.median, None, None, rounds)
            note = "only one side counted bytes"
            return Comparison("run", candidate, baseline, ratio, "inconclusive", note)
        return None

    alone = [change for pair in pairs if (change := judged(*pair, tests=1))]
    tests = sum(not change.note for change in alone)
    return [
        judged(change.baseline, change.candidate, tests) or change
        if change.verdict in ("faster", "slower")
        else change
        for change in alone
    ]
