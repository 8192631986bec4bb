"""Judges what a median cannot see: one side that now and then takes far longer.

A pair counts as a stall of one side when its ratio is far from the usual ratio. Noise stalls either
side as often, since they run in a shuffled order, so a sign test over those pairs holds on any
machine. Stalls matter only when they take the mean time beyond the margin.
"""

import math
import statistics
from collections.abc import Sequence
from dataclasses import dataclass, replace

from bytelab_analysis.stats import Rule

# Eight pairs miss a stall that comes in one run of five 17% of the time, and thirty 0.1%.
_PAIRS, _CHEAP_PAIRS, _CHEAP_S = 30, 60, 0.1
_SIZES = (4, 1.6, 1.2)  # times the usual ratio; the noise that hides small stalls spares large ones
_LEAST_EFFECT = 1.03  # of the mean ratio over the usual one
_LARGE_EFFECT = 1.25  # beyond the margin
_STANDARD_ERRORS = 2


@dataclass(frozen=True)
class Stalls:
    of_candidate: bool
    count: int
    against: int  # those of the other side, of that size
    pairs: int
    mean_ratio: float  # the mean time of the side that stalls, over the other's
    confirmed: bool
    likely: bool  # too large and too many to pass, even if not confirmed


def pairs_needed(round_s: float) -> int:
    """How many pairs it takes to have met a stall, before `same` or a pass is given."""
    return _CHEAP_PAIRS if round_s < _CHEAP_S else _PAIRS


def find_stalls(ours: Sequence[float], theirs: Sequence[float], rule: Rule) -> Stalls | None:
    """Finds stalls in the times of a candidate and of its baseline, pair by pair."""
    of_candidate = math.fsum(ours) > math.fsum(theirs)
    slow, other = (ours, theirs) if of_candidate else (theirs, ours)
    ratios = [a / b for a, b in zip(slow, other, strict=True)]
    usual, mean, edge = (
        statistics.median(ratios),
        math.fsum(slow) / math.fsum(other),
        1 + rule.margin,
    )
    if mean <= max(edge, usual * _LEAST_EFFECT):
        return None
    counts = [
        (sum(r > usual * size for r in ratios), sum(r < usual / size for r in ratios))
        for size in _SIZES
    ]
    count, against = max(counts, key=lambda c: (c[0] - c[1]) / math.sqrt(sum(c) or 1))
    if count <= against:
        return None
    signs = replace(rule, tests=rule.tests * len(_SIZES)).interval([1] * count + [-1] * against)
    excess = [a - b * edge for a, b in zip(slow, other, strict=True)]
    error = statistics.pstdev(excess) / math.sqrt(len(excess))
    confirmed = signs.low == 1 and statistics.fmean(excess) > _STANDARD_ERRORS * error
    likely = confirmed or (count > against + 1 and mean > edge * _LARGE_EFFECT)
    return Stalls(of_candidate, count, against, len(ratios), mean, confirmed, likely)
