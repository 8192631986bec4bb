"""What a run's footprints made the lab do, and what they could not show, in words."""

from collections import defaultdict
from collections.abc import Iterator

from bytelab_analysis.model import Footprint
from bytelab_analysis.results.doubts import few
from bytelab_analysis.summary import Result, Summary
from bytelab_analysis.throttled import THROTTLED
from bytelab_analysis.wording.benchmarks import unmatched_benchmarks
from bytelab_analysis.wording.counters import counter_notes

_HELD_BACK = "held back by a CPU quota, which adds to wall times but not to the judged metric."


def premise_notes(summary: Summary) -> list[str]:
    """The notes on a run's footprints and benchmarks, each once for all the cells it concerns."""
    concerned: dict[str, dict[str, None]] = defaultdict(dict)
    for result in summary.results:
        if result.footprint and result.planned and result.status == "ok":
            name = result.experiment if result.planned.name == "default" else result.planned.name
            is_build = summary.run.plan.kind_of(result.target).own_tree
            notes = _notes(result.footprint, is_build) if result.is_watched_command else []
            for note in [*notes, *_unchecked(result)]:
                concerned[note][f"'{name}'"] = None
        if any(THROTTLED in sample.facts for sample in result.ok):
            concerned[_HELD_BACK][f"'{result.short_name}'"] = None
    said = [f"{few([*cells])}: {note}" for note, cells in concerned.items()]
    return [*unmatched_benchmarks(summary), *said, *counter_notes(summary), *_pinning(summary)]


def _unchecked(result: Result) -> Iterator[str]:
    is_told = result.is_watched_command or result.unaffected
    if result.footprint and result.footprint.unseen and not is_told:
        yield (
            f"not watched in full, as {result.footprint.unseen}. So the lab could not check that "
            "each environment took effect."
        )


def _pinning(summary: Summary) -> Iterator[str]:
    """A cell that is free to move has the fact `cpus` only where the lab pinned its pairs."""
    free = [r for r in summary.results if r.planned and r.planned.placement == "free"]
    pinned = dict.fromkeys(f"'{r.experiment}'" for r in free if "cpus" in r.facts)
    if pinned:
        where = f"in {few([*pinned])}, " if len(pinned) < len(summary.experiments) else ""
        yield f"{where}each round was pinned to one CPU, as no command ran two tasks at once."


def _notes(footprint: Footprint, is_build: bool) -> Iterator[str]:
    if footprint.unseen:
        asked = "that each side ran its own code, " if is_build else "which programs ran, "
        yield (
            f"not watched in full, as {footprint.unseen}. So the lab could not check {asked}that "
            "libraries were loaded, or that cells leave each other alone. Each timed run follows "
            "an untimed one of the same cell."
        )
    if footprint.servers:
        yield (
            f"a server that the lab did not start ({few(footprint.servers)}) does some of the "
            "work, and what it runs could not be checked."
        )
    if footprint.shared:
        yield (
            f"another cell may change {few(footprint.shared)}, so they ran in warmed blocks: each "
            "timed run follows untimed ones of the same cell."
        )
    if footprint.redirected:
        yield f"so that each side runs its own tree, the lab set {few(footprint.redirected)}."
