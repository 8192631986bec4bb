"""Searches between two ends that differ in speed for the commits that made them differ.

The steps only choose where to look. No commit is named until fresh samples measure three parts of
the range: from the good end to the parent, from the parent to the commit, and from the commit to
the bad end. An outer part that loses something is searched in its turn, which finds a second
slowdown and also recovers from a step that noise, or the luck of a layout, sent the wrong way.
"""

import math
import statistics
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import Literal, Protocol

from bytelab.revisions.bisect.breakage_search import Breakage
from bytelab.revisions.bisect.comparisons import CommitRange, Readings, lies_between, takes_a_side
from bytelab.revisions.bisect.git_bisect import Bracket, narrow
from bytelab.revisions.git.clone import Clone
from bytelab_analysis.revisions.bisection import Outcome, Resemblance, TriedCommit, short
from bytelab_analysis.wording.ratios import spell_ratio

MAX_SEARCHES = 5
_DOMINANT = 0.7  # the share of the whole loss that a culprit needs where more may have been lost

Purpose = Literal["step", "confirm"]
Undecided = tuple[list[float], float]  # ratios by round, and a threshold not yet cleared
FindUndecided = Callable[[Readings], Iterable[Undecided]]


class Bench(Protocol):
    def obstacle(self, commit: str) -> str:
        """Builds a commit, and returns why it cannot be measured, or an empty text."""

    def measure(
        self, purpose: Purpose, commits: Sequence[str], undecided: FindUndecided
    ) -> Readings:
        """Samples the commits afresh, in turns, until nothing is undecided or the budget ends."""

    def record(self, step: TriedCommit) -> None: ...


@dataclass(frozen=True)
class Confirmed:
    bracket: Bracket
    range: CommitRange
    readings: Readings


class Search:
    def __init__(self, clone: Clone, bench: Bench, ends: CommitRange, margin: float) -> None:
        self._clone, self._bench, self._ends = clone, bench, ends
        self._margin = math.log1p(margin)
        self._searches = 0
        self._end_ratios: list[float] = []  # of the two ends, gathered from every step
        self._split = False  # one confirmation found losses in two of its parts
        self.confirmed: list[Confirmed] = []
        self.breakage: Breakage | None = None  # a commit that fails, after which it is slow
        self._failing: set[str] = set()
        self.unplaced: list[CommitRange] = []  # confirmed losses that were not traced to a commit
        self.unsettled: list[CommitRange] = []
        self.notes: list[str] = []

    @property
    def total(self) -> float:
        ratios = self._end_ratios
        return -math.log(statistics.median(ratios)) if ratios else self._ends.loss

    def run(self) -> Outcome:
        slow, lost, loss, gain = ("slow", "lost", "loss", "gain")
        if self._ends.inverted:
            slow, lost, loss, gain = ("fast", "gained", "gain", "loss")
        if not self._explain(self._ends):
            self.notes.append(
                f"The history that the ends share is as {slow} as the bad end: nothing on the way "
                f"to it {lost} speed, and the good end has a {gain} that it lacks."
            )
        self.confirmed.sort(key=lambda found: -found.range.loss)
        self.notes += [
            _tell(part, f"{lost}, and traced to no one commit") for part in self.unplaced
        ]
        self.notes += [
            _tell(part, f"which leaves room for a {loss}; a larger --budget would tell")
            for part in self.unsettled
        ]
        if self.breakage and not self.confirmed:
            return "found" if len(self.breakage.bracket.suspects) == 1 else "hidden"
        if self.breakage:
            self.notes.append(f"More was lost where {short(self.breakage.bracket.commit)} fails.")
            return "several steps"
        if self._has_one_cause():
            return "found" if len(self.confirmed[0].bracket.suspects) == 1 else "hidden"
        several = self._split or len(self.confirmed) + len(self.unplaced) > 1
        return "several steps" if several else "undecided"

    def _has_one_cause(self) -> bool:
        if not self.confirmed:
            return False
        top, *others = [found.range for found in self.confirmed] + self.unplaced
        rest = [part.loss for part in others]
        if rest and (max(rest) > self._margin or top.loss < _DOMINANT * (top.loss + sum(rest))):
            return False
        enough = _DOMINANT if self.unsettled else 1 / 2
        return top.least > self.total / 2 or top.loss > enough * self.total

    def _explain(self, span: CommitRange, first_parent: bool = False) -> bool:
        """Searches a span. Returns False if its earlier end is faster than the shared history."""
        self._searches += 1

        def judge(commit: str) -> Resemblance:
            self._bench.record(step := self._step(span, commit))
            return step.resembles

        if not (bracket := narrow(self._clone, span.before, span.after, judge, first_parent)):
            return False
        for part in self._confirm(span, bracket):
            if self._searches >= MAX_SEARCHES:
                self.unplaced.append(part)
            elif not self._explain(part, first_parent) and not (self.confirmed or first_parent):
                # A side branch that forked before a speed-up looks bad all the way down.
                return self._explain(span, first_parent=True)
        return True

    def _note_ends(self, readings: Readings) -> None:
        if not readings.by_luck:
            self._end_ratios += readings.ratios(self._ends.before, self._ends.after).values()

    def _step(self, span: CommitRange, commit: str) -> TriedCommit:
        good, bad = span.before, span.after
        if obstacle := self._bench.obstacle(commit):
            return TriedCommit(commit, "skipped", note=obstacle)

        def undecided(readings: Readings) -> Iterator[Undecided]:
            if values := readings.likeness(good, commit, bad):
                likeness = readings.rule.ratio(values)
                if not (takes_a_side(likeness) or lies_between(likeness, span.loss)):
                    yield values, 1

        readings = self._bench.measure("step", [good, commit, bad], undecided)
        if failure := readings.failure(good, commit):
            self._failing.add(commit)
            return TriedCommit(commit, "bad", note=failure)
        to_good, to_bad = readings.between(good, commit), readings.between(bad, commit)
        if not (to_good and to_bad and (values := readings.likeness(good, commit, bad))):
            return TriedCommit(commit, "skipped", note=_problems(readings, [commit, good, bad]))
        self._note_ends(readings)
        likeness = readings.rule.ratio(values)
        note = "" if takes_a_side(likeness) else "the budget ended first; it went by the median"
        note = "it lies between the ends" if lies_between(likeness, span.loss) else note
        side: Resemblance = "good" if likeness.median > 1 else "bad"
        return TriedCommit(commit, side, to_good.gain, to_bad.gain, note)

    def _confirm(self, span: CommitRange, bracket: Bracket) -> list[CommitRange]:
        """Records what the bracket lost, and returns the outer parts that lost something too."""
        parent, commit = bracket.before, bracket.commit
        if obstacle := self._bench.obstacle(parent):
            self.notes.append(f"{short(commit)} is the suspect, but of its parent: {obstacle}")
            return []
        outer = [(a, b) for a, b in ((span.before, parent), (commit, span.after)) if a != b]
        # The two bounds overlap, so that a loss of any size clears one of them in the end.
        negligible = min(self._margin or math.inf, max(self.total, self._ends.least) / 3)
        real = negligible * 2 / 3

        def is_open(part: CommitRange) -> bool:
            return part.least <= real and part.most >= negligible

        def undecided(readings: Readings) -> Iterator[Undecided]:
            for ends in [(parent, commit), *outer]:
                if (part := readings.between(*ends)) and is_open(part):
                    bound = real if part.loss > (real + negligible) / 2 else negligible
                    yield list(readings.ratios(*ends).values()), math.exp(-bound)

        commits = list(dict.fromkeys([parent, commit, span.before, span.after]))
        readings = self._bench.measure("confirm", commits, undecided)
        self._note_ends(readings)
        if failure := readings.failure(parent, commit):
            earlier = readings.between(span.before, parent) if span.before != parent else None
            later = self._past(span, Breakage(bracket, failure, None, readings.path))
            return [earlier, *later] if earlier and earlier.least > real else later
        own = readings.between(parent, commit)
        around = [part for ends in outer if (part := readings.between(*ends))]
        if not own or len(around) < len(outer):
            self.notes.append(f"{short(commit)} is the suspect, but {_problems(readings, commits)}")
            return []
        if own.least > real:
            self.confirmed.append(Confirmed(bracket, own, readings))
        self.unsettled += filter(is_open, [own, *around])
        losing = [part for part in around if part.least > real and part.most >= negligible]
        self._split |= len(losing) + (own.least > real) > 1
        return losing

    def _past(self, span: CommitRange, breakage: Breakage) -> list[CommitRange]:
        """Looks past a failing commit, which is to blame unless the cell recovers its speed."""
        answers: dict[str, Resemblance] = {}

        def judge(commit: str) -> Resemblance:
            self._bench.record(step := self._step(span, commit))
            answers[commit] = step.resembles
            if step.resembles == "skipped":
                return "skipped"
            return "good" if commit in self._failing else "bad"

        first = breakage.bracket.commit
        mended = narrow(self._clone, first, span.after, judge, first_parent=False)
        if mended and answers.get(mended.commit) == "good":
            self.notes.append(
                f"The cell fails from {short(first)} on ({breakage.reason}), but is as fast as "
                f"before once {short(mended.commit)} mends that."
            )
            return [CommitRange(mended.commit, span.after, span.ratio, span.metric)]
        if mended:
            self.notes.append(f"The cell runs again from {short(mended.commit)} on, and is slow.")
        self.breakage = breakage
        return []


def _problems(readings: Readings, commits: Sequence[str]) -> str:
    found = (f"{short(c)} {readings.problem(c)}" for c in commits if readings.problem(c))
    doubts = (readings.doubt(commits[0], other) for other in commits[1:])
    return next(found, "") or next(filter(None, doubts), "the builds do not report the same thing")


def _tell(part: CommitRange, state: str) -> str:
    ratio = spell_ratio(part.gain, part.metric)
    return f"From {short(part.before)} to {short(part.after)}: {ratio}, {state}."
