"""One cell as measured under a few commits in turns, and what a bisection asks of it."""

import math
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path

from bytelab_analysis.results.counters import why_uncounted
from bytelab_analysis.results.doubts import BLIND, NOT_EXERCISED
from bytelab_analysis.results.metrics import SPEED, Metric
from bytelab_analysis.stats import Estimate, Rule
from bytelab_analysis.summary import Result, compare, ratios_by_round

# A commit lies between the ends when it is within this of halfway, where 1 would be an end.
_CLEAR_OF_BOTH = 0.4
# A drift that the ends did not have is the machine's, or comes with the slowdown. A commit that the
# cell does not execute, or that only moves a lock, leaves the count that is followed as it was.
_HARMLESS = ("drift", NOT_EXERCISED, BLIND)


@dataclass(frozen=True)
class Readings:
    results: Mapping[str, Result]  # by commit
    metric: Metric
    rule: Rule
    path: Path  # of its run
    inverted: bool = False  # a search for a gain treats it as a loss, so its ratios are inverted
    by_luck: bool = False  # each build had its own layout alone, though the ends had several

    def problem(self, commit: str) -> str:
        """Returns why a commit's figures cannot be used, or an empty text."""
        if not (result := self.results.get(commit)):
            return "it did not report this cell"
        if result.status != "ok":
            return f"{result.status}: {'; '.join(result.reasons[:1])}"
        if result.values(self.metric):
            return ""
        why = why_uncounted(result, self.metric)
        return f"it reported no {self.metric.label}" + (f": {why}" if why else "")

    def failure(self, before: str, after: str) -> str:
        """Returns how the cell failed under the later commit, if it ran under the earlier."""
        failed = after in self.results and self.results[after].status in ("failed", "timeout")
        return self.problem(after) if failed and not (self.problem(before) or self.inverted) else ""

    def doubt(self, before: str, after: str) -> str:
        if self.problem(before) or self.problem(after):
            return ""
        found = compare(self.results[after], self.results[before], "build", self.metric)
        doubts = found.doubts if found else ()
        return next((str(doubt) for doubt in doubts if doubt.name not in _HARMLESS), "")

    def ratios(self, before: str, after: str) -> dict[int, float]:
        if self.problem(before) or self.problem(after) or self.doubt(before, after):
            return {}
        sides = (before, after) if self.inverted else (after, before)
        return ratios_by_round(self.results[sides[0]], self.results[sides[1]], self.metric)

    def between(self, before: str, after: str) -> "CommitRange | None":
        ratios = list(self.ratios(before, after).values())
        if not ratios:
            return None
        return CommitRange(before, after, self.rule.ratio(ratios), self.metric, self.inverted)

    def likeness(self, good: str, commit: str, bad: str) -> list[float]:
        """Compares a commit with the ends' geometric mean, by round. Above 1 is nearer good."""
        to_good, to_bad = self.ratios(good, commit), self.ratios(bad, commit)
        return [math.sqrt(ratio * to_bad[n]) for n, ratio in to_good.items() if n in to_bad]


@dataclass(frozen=True)
class CommitRange:
    """A measured range of commits. Its loss is the logarithm of its slowdown, so losses add up."""

    before: str
    after: str
    ratio: Estimate
    metric: Metric = SPEED
    inverted: bool = False  # as its Readings are

    @property
    def gain(self) -> Estimate:
        """How many times better the later commit is."""
        return upright(self.ratio, self.inverted)

    @property
    def loss(self) -> float:
        return -math.log(self.ratio.median)

    @property
    def least(self) -> float:
        return -math.log(self.ratio.high) if self.ratio.high else -math.inf

    @property
    def most(self) -> float:
        return -math.log(self.ratio.low) if self.ratio.low else math.inf


def upright(ratio: Estimate, inverted: bool) -> Estimate:
    """Turns a ratio of a search back into the later commit over the earlier."""
    if not inverted:
        return ratio
    low, high = (end and 1 / end for end in (ratio.high, ratio.low))
    return Estimate(1 / ratio.median, low, high, ratio.n)


def takes_a_side(likeness: Estimate) -> bool:
    low, high = likeness.low, likeness.high
    return low is not None and high is not None and (low > 1 or high < 1)


def lies_between(likeness: Estimate, loss: float) -> bool:
    """Whether a commit is known to be like neither of two ends that differ by `loss`."""
    low, high, reach = likeness.low, likeness.high, math.exp(_CLEAR_OF_BOTH * loss / 2)
    return low is not None and high is not None and 1 / reach < low and high < reach
