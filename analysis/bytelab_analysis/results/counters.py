"""Tells when hardware counts cannot be compared: too many are missing, or their scopes differ."""

from collections import Counter

from bytelab_analysis.model import COUNTER_SCOPE, why_missing_fact
from bytelab_analysis.results.doubts import Doubt, side_name
from bytelab_analysis.results.metrics import Metric
from bytelab_analysis.results.result import Result

UNCOUNTED, OTHER_SCOPE = "uncounted", "counter-scope"
_NOT_READ = "no hardware counter was read; it needs a PMU, and a guest needs a virtual one"
_SAME_SCOPE = "count both as the same user, on the same kind of core (--cpus)"


def why_uncounted(result: Result, metric: Metric) -> str:
    """The commonest reason why a round has no figure, with its remedy; empty if all have one."""
    if not metric.hardware:
        return ""
    values, reasons = result.values(metric), Counter[str]()
    for sample in (sample for sample in result.ok if sample.round not in values):
        if metric.read(sample) is None:
            reasons[str(sample.facts.get(why_missing_fact(metric.name), _NOT_READ))] += 1
        else:
            scopes = f"{sample.facts[COUNTER_SCOPE]} in some rounds, and {result.counter_scope}"
            reasons[f"it was counted as {scopes} in others; keep it to one kind, with --cpus"] += 1
    return reasons.most_common(1)[0][0] if reasons else ""


def missing_counts(ours: Result, theirs: Result, metric: Metric) -> Doubt | None:
    """The doubt that any round lacks a figure. Callers decide how many may."""
    for side, other in ((ours, theirs), (theirs, ours)):
        if why := why_uncounted(side, metric):
            reason, _, remedy = why.partition("; ")
            runs = f"{len(side.ok) - len(side.values(metric)):,} of {len(side.ok):,} runs"
            sentence = f"{side_name(side, other)} has no {metric.label} in {runs}: {reason}"
            return Doubt(UNCOUNTED, sentence, remedy or "judge it by its time")
    return None


def counter_doubt(ours: Result, theirs: Result, metric: Metric, pairs: int) -> Doubt | None:
    """A verdict may rest on the rounds that were counted, as long as those are most of them."""
    if not metric.hardware:
        return None
    if ours.counter_scope != theirs.counter_scope:
        sentence = f"one side's counts cover {ours.counter_scope}, the other's "
        return Doubt(OTHER_SCOPE, sentence + theirs.counter_scope, _SAME_SCOPE)
    most = 2 * pairs > min(len(ours.ok), len(theirs.ok))
    return None if most else missing_counts(ours, theirs, metric)
