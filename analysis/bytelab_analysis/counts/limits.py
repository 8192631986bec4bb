"""What must be said beside any counted result."""

from collections.abc import Callable

from bytelab_analysis.results.metrics import LOCKED
from bytelab_analysis.summary import Result, Summary

_BLIND_SPOTS = (
    "These are counts on one emulated CPU, not speeds. They cannot see caches, contention, or what "
    "a mitigation costs the hardware."
)
_BULK = "Bulk bytes are what string instructions copied or filled."
_HIDDEN = "Locked operations, barriers, switches and misaligned copies are counted, but not priced."
_ENVIRONMENTS = (
    "Environments are judged by user and kernel instructions together. Functions, locked "
    "operations and barriers are known only for the kernel."
)
_MOST_NAMED = 4


def caveats(summary: Summary) -> list[str]:
    """Sentences; none for a run without counts."""
    counted = [result for result in summary.results if result.mode.counted and result.ok]

    def cells(wanted: Callable[[Result], object]) -> str:
        names = list(dict.fromkeys(f"{r.experiment} {r.name}" for r in counted if wanted(r)))
        more = len(names) - _MOST_NAMED
        return "; ".join(names[:_MOST_NAMED]) + (f"; and {more} more" if more > 0 else "")

    hidden = [_HIDDEN] if any(LOCKED in result.metrics for result in counted) else []
    found = [" ".join([_BLIND_SPOTS, _BULK, *hidden])] if counted else []
    if counted and summary.run.plan.environments[1:]:
        found.append(_ENVIRONMENTS)
    if whole := cells(lambda result: result.facts.get("counted") == "whole processes"):
        found.append(f"Counted as whole processes, start-up and exit included: {whole}.")
    if spinning := cells(lambda result: result.facts.get("spins")):
        found.append(
            f"These spin, so their counts are mostly waiting and get no verdict: {spinning}."
        )
    return found
