"""Finds a claim and a table's row that seem to contradict each other, and says why they do not."""

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import permutations

from bytelab_analysis.report.cell_words import options_added
from bytelab_analysis.summary import Comparison, Result, Summary, compare
from bytelab_analysis.wording.ratios import (
    ratio_of,
)
from bytelab_analysis.wording.words import listed

# The claim's verdict and the step's. A step that loses surprises beside any claim of a gain.
_CLASHING = {
    *permutations(("faster", "slower", "same"), 2),
    ("inconclusive", "slower"),
}


@dataclass(frozen=True)
class Clash:
    claim: str
    row: Result
    reason: str


def _changes(comparison: Comparison) -> set[str]:
    """An option that only gets another value is not also dropped."""
    added = options_added(comparison.candidate, comparison.baseline)
    flags = {option.split()[0] for option in added}
    dropped = options_added(comparison.baseline, comparison.candidate)
    dropped = [option for option in dropped if option.split()[0] not in flags]
    return {*(f"adds {option}" for option in added), *(f"drops {option}" for option in dropped)}


def find_clashes(summary: Summary, pairs: dict[str, list[list[Result]]]) -> Iterator[Clash]:
    """Two comparisons clash when they make the same change and only one of them shows its effect.

    `pairs` has the results that each claim compares. Only the steps of a chain are searched, as
    those read as the effect of one change.
    """
    steps = [(c, _changes(c)) for c in summary.comparisons if c.kind == "step" and not c.note]
    for claim, cases in pairs.items():
        for found in (compare(case[0], case[1]) for case in cases if len(case) == 2):
            if not found or found.note or not (alone := _changes(found)):
                continue
            for step, changes in steps:
                beside = step.candidate.target == found.candidate.target
                if beside and alone <= changes and (found.verdict, step.verdict) in _CLASHING:
                    yield Clash(claim, step.candidate, _reason(claim, found, step, changes - alone))


def _reason(claim: str, found: Comparison, step: Comparison, more: set[str]) -> str:
    why = f"also {listed(sorted(more))}" if more else "starts from other settings"
    return (
        f"These two only seem to clash. The test of the claim {claim} "
        f"{listed(sorted(_changes(found)))} and finds {ratio_of(found)}. The step to "
        f"{step.candidate.name} in {step.candidate.experiment} finds {ratio_of(step)}, "
        f"but it {why}, so it is another comparison."
    )
