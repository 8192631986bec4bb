"""What a run has left open, and how much more measuring would settle it."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from bytelab_analysis.stats import Rule
from bytelab_analysis.summary import Comparison, Result, Summary, paired_ratios, why_no_verdict

_HEADLINE_WEIGHT = 4


@dataclass(frozen=True)
class Question:
    """On which side of each threshold does the median of these paired ratios lie?"""

    results: Sequence[Result]  # one more round of each gives one more ratio
    ratios: Sequence[float]
    thresholds: Sequence[float]
    rule: Rule
    weight: float = 1  # what its answer is worth, beside that of a row in a table
    owed: int = 0  # rounds that it needs however clear it is

    def rounds_left(self, hope: float = 0) -> float:
        return max(self.rule.rounds_left(self.ratios, self.thresholds, hope), self.owed)

    @property
    def round_s(self) -> float:
        """What one more ratio costs; 0 where the run did not record it."""
        costs = {(r.planned.id, r.target): r.cost_s for r in self.results if r.planned}.values()
        return sum(costs) if all(costs) else 0


def is_asked(summary: Summary, comparison: Comparison) -> bool:
    """Whether a run waits for this comparison. `measure` does not wait for its control's."""
    if comparison.kind != "control" or summary.run.plan.kind != "measure":
        return True
    return all(other.kind == "control" for other in summary.comparisons)


def question_of(comparison: Comparison, weight: float = 1) -> Question | None:
    """What a comparison leaves open; None if it is settled, or no rounds would settle it."""
    return question_about(comparison, weight) if comparison.verdict == "inconclusive" else None


def question_about(comparison: Comparison, weight: float = 1) -> Question | None:
    """A comparison as a question, whatever its verdict; None if more rounds are of no use."""
    sides = (comparison.candidate, comparison.baseline)
    if comparison.doubts or not comparison.paired:
        return None
    if why_no_verdict(*sides, comparison.metric) or not all(side.planned for side in sides):
        return None
    edge = 1 + comparison.rule.margin
    ratios = paired_ratios(*sides, comparison.metric)
    return Question(
        sides, ratios, (1 / edge, edge), comparison.rule, weight, comparison.rounds_owed
    )


def open_comparisons(summary: Summary) -> Iterator[Question]:
    for comparison in summary.comparisons:
        headline = summary.experiments[comparison.candidate.experiment].headline
        weight = _HEADLINE_WEIGHT if headline and comparison.kind != "control" else 1
        if is_asked(summary, comparison) and (question := question_of(comparison, weight)):
            yield question
