"""Searches for a loss that has no median to follow: a failure, stalls, or a gap beyond measure.

Each step is a gate of one commit against the good end, and fresh samples confirm the result.
"""

from dataclasses import dataclass
from pathlib import Path
from typing import Protocol

from bytelab.revisions.bisect.git_bisect import Bracket, narrow
from bytelab.revisions.git.clone import Clone
from bytelab_analysis.revisions.bisection import Resemblance, TriedCommit, short
from bytelab_analysis.revisions.gate import CellOutcome
from bytelab_analysis.stats import Estimate


class GateBench(Protocol):
    def obstacle(self, commit: str) -> str: ...

    def gate(
        self, before: str, after: str, margin: float, confirm: bool
    ) -> tuple[CellOutcome, Path]:
        """Gates one commit against another, and returns the cell's outcome and the run's path."""

    def record(self, step: TriedCommit) -> None: ...


@dataclass(frozen=True)
class Breakage:
    """The first commit under which the cell fails its gate."""

    bracket: Bracket
    reason: str
    ratio: Estimate | None  # None where the cell did not run
    path: Path  # of the run that confirmed it


def find_breakage(
    clone: Clone, bench: GateBench, ends: tuple[str, str], margin: float, only_failure: bool
) -> Breakage | str:
    """Returns the breakage, or why none was found. With `only_failure`, any that runs is good."""
    good, bad = ends

    def is_bad(cell: CellOutcome, confirmed: bool) -> bool:
        seems_slower = cell.outcome == "unconfirmed" and cell.unsafe and not confirmed
        slower = (cell.outcome == "slower" or seems_slower) and not only_failure
        return slower or cell.outcome == "failed"

    def judge(commit: str) -> Resemblance:
        if obstacle := bench.obstacle(commit):
            step = TriedCommit(commit, "skipped", note=obstacle)
        else:
            cell, _ = bench.gate(good, commit, margin, confirm=False)
            unjudged = cell.outcome == "not compared" or (cell.doubts and not only_failure)
            side: Resemblance = "bad" if is_bad(cell, confirmed=False) else "good"
            step = TriedCommit(
                commit, "skipped" if unjudged else side, cell.ratio, note=cell.reason
            )
        bench.record(step)
        return step.resembles

    if not (bracket := narrow(clone, good, bad, judge, first_parent=False)):
        return "The history that the ends share is as bad as the bad end."
    suspect = f"{short(bracket.commit)} is the suspect"
    if obstacle := bench.obstacle(bracket.before):
        return f"{suspect}, but of its parent: {obstacle}"
    cell, path = bench.gate(bracket.before, bracket.commit, margin, confirm=True)
    if not is_bad(cell, confirmed=True):
        return f"{suspect}, but against its parent it is {cell.outcome}. {cell.reason}".strip()
    return Breakage(bracket, cell.reason, cell.ratio, path)
