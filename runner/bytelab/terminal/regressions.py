"""What `--fail-on-regression` found."""

import sys
from collections.abc import Sequence

from bytelab_analysis.decisions.regressions import NOT_JUDGED, can_be_judged, exit_status, standing
from bytelab_analysis.files.text import printable
from bytelab_analysis.summary import Comparison, Result
from bytelab_analysis.throttled import lost_to_quota
from bytelab_analysis.wording.environments import unaffected_lines
from bytelab_analysis.wording.figures import how_far, result_label
from bytelab_analysis.wording.ratios import (
    ratio_and_verdict,
)

_HEADINGS = {
    "slower": "regression",
    "doubted": "not judged",
    "suspect": "not judged",
    "open": "undecided",
}
_MAX_LINES = 20


def print_regressions(comparisons: Sequence[Comparison], results: Sequence[Result]) -> int:
    """Names what did not pass, on stderr. Returns the exit status.

    The lab's own cells are skipped wherever a machine lacks something, but a user's among `results`
    were all meant to be judged, and so were those that a CPU quota held back.
    """
    skipped = [r for r in results if r.status == "skipped"]
    skipped = [r for r in skipped if (r.planned and r.planned.is_users) or lost_to_quota(r.samples)]
    # An environment in which nothing ran was asked for by name, so it is named once.
    ran = {r.environment.name for r in results if r.environment and r.status != "skipped"}
    asked = dict.fromkeys(r.environment.name for r in results if r.environment)
    idle = [name for name in asked if name not in ran]
    skipped = [r for r in skipped if not r.environment or r.environment.name in ran]
    judged = [(standing(each), each) for each in comparisons if can_be_judged(each)]
    lines = [
        f"{heading}: {c.candidate.experiment} {_sides(c)}: "
        + "; ".join(filter(None, [ratio_and_verdict(c), how_far(c)]))
        for wanted, heading in _HEADINGS.items()
        for found, c in judged
        if found == wanted and not c.unaffected
    ]
    unaffected = unaffected_lines(side for _, c in judged for side in c.unaffected)
    lines += [f"not judged: {line}" for line in unaffected]
    lines += [f"not judged: nothing ran in the environment {name}" for name in idle]
    lines += [f"not judged: {r.experiment} {result_label(r)}: skipped" for r in skipped]
    if {found for found, _ in judged} == {"unexercised"}:
        lines.append("not judged: no cell ran changed code, so none is a benchmark for this patch")
    if len(lines) > _MAX_LINES:
        lines[_MAX_LINES:] = [f"... and {len(lines) - _MAX_LINES:,} more"]
    for line in lines:
        print(printable(line), file=sys.stderr)
    return exit_status(found for found, _ in judged) or (NOT_JUDGED if skipped or idle else 0)


def _sides(comparison: Comparison) -> str:
    label = result_label(comparison.candidate)
    if comparison.across_targets and comparison.candidate.environment:
        return f"{label}, against {comparison.baseline.target}"
    return label
