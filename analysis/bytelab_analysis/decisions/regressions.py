"""Whether a comparison may pass. The gate, `bisect` and `--fail-on-regression` all ask here."""

from collections.abc import Iterable
from typing import Literal

from bytelab_analysis.results.doubts import NOT_EXERCISED
from bytelab_analysis.summary import Comparison, Summary

# `suspect` seems beyond the margin, and `open` seems within it. Neither is known to be.
# `unexercised` ran none of a kernel patch, so it speaks neither for the patch nor against it.
Standing = Literal["slower", "doubted", "suspect", "open", "passed", "unexercised"]

FAILED, NOT_JUDGED = 1, 3  # exit statuses
_GROSS = 1.5  # times as slow as the margin allows


def guarded_comparisons(summary: Summary) -> list[Comparison]:
    """What must not regress: a cell against its baseline, or against itself on the first target."""
    if len(summary.run.plan.targets) > 1:
        return [comparison for comparison in summary.comparisons if comparison.across_targets]
    return [comparison for comparison in summary.comparisons if comparison.kind == "baseline"]


def can_be_judged(comparison: Comparison) -> bool:
    """Whether the figures allow a verdict at all. Emulated timings do not."""
    return bool(comparison.doubts) or comparison.note in ("", comparison.rule.too_few)


def standing(comparison: Comparison) -> Standing:
    if comparison.has_doubt(NOT_EXERCISED):
        return "unexercised"
    if comparison.doubts:
        return "doubted"
    if comparison.verdict == "slower":
        return "slower"
    edge, ratio, stalls = 1 / (1 + comparison.rule.margin), comparison.ratio, comparison.stalls
    if ratio.median < edge or (stalls and stalls.of_candidate and stalls.likely):
        return "suspect"
    if ratio.low is None or ratio.low < edge or comparison.rounds_owed:
        return "open"
    return "open" if stalls and stalls.of_candidate else "passed"


def is_gross(comparison: Comparison) -> bool:
    """Whether an unconfirmed slowdown is too large to leave at that, whatever the budget."""
    stalls, loss = comparison.stalls, 1 / comparison.ratio.median
    if stalls and stalls.of_candidate and stalls.likely:
        loss = max(loss, stalls.mean_ratio)
    return standing(comparison) == "suspect" and loss > _GROSS * (1 + comparison.rule.margin)


def exit_status(standings: Iterable[Standing]) -> int:
    seen = set(standings)
    if "slower" in seen:
        return FAILED
    return NOT_JUDGED if seen & {"doubted", "suspect"} or seen == {"unexercised"} else 0
