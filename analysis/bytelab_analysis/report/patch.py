"""Finds what a run's cells executed of a kernel patch."""

from bytelab_analysis.counts import coverage
from bytelab_analysis.revisions.gate import load_gate
from bytelab_analysis.revisions.patch import Execution, Patch
from bytelab_analysis.summary import Summary


def patch_of(summary: Summary, target: str = "") -> Patch | None:
    """Of `target`, or else the second kernel, against the first. None unless a patch was traced."""
    if not (found := coverage(summary, target)):
        return None
    run = summary.run
    described = run.manifest.get("targets", {})
    target = target or next(iter(summary.base_targets))
    sides = summary.base_targets[target], target
    before, after = (described.get(side, {}).get("image_sha256") for side in sides)
    most_run_first = sorted(found.by_function.items(), key=lambda each: -max(each[1].values()))
    executed = [
        Execution(function, *cell, times)
        for function, cells in most_run_first
        for cell, times in sorted(cells.items(), key=lambda each: -each[1])
    ]
    identical = bool(before) and before == after
    return Patch(found.changed, executed, found.unreached, found.entered, identical)


def patches(summary: Summary) -> dict[str, Patch]:
    """By target. A gate stores its own, since a timed one learns it from a second run."""
    later = [*summary.base_targets]
    if gate := load_gate(summary.run):
        return {later[0]: gate.patch} if gate.patch else {}
    return {target: patch for target in later if (patch := patch_of(summary, target))}
