"""What `--fail-on-regression` found."""

import sys
from collections.abc import Sequence

from bytelab_analysis.decisions.regressions import NOT_JUDGED, can_be_judged, exit_status, standing
from bytelab_analysis.files.text import printable
from bytelab_analysis.summary import Comparison, Result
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
    were all meant to be judged.
    """
    skipped = [r for r in results if r.status == "skipped" and r.planned and r.planned.is_users]
    judged = [(standing(each), each) for each in comparisons if can_be_judged(each)]
    lines = [
        f"{heading}: {c.candidate.experiment} {result_label(c.candidate)}: "
        + "; ".join(filter(None, [ratio_and_verdict(c), how_far(c)]))
        for wanted, heading in _HEADINGS.items()
        for found, c in judged
        if found == wanted
    ]
    lines += [f"not judged: {r.experiment} {result_label(r)}: skipped" for r in skipped]
    if {found for found, _ in judged} == {"unexercised"}:
        lines.append("not judged: no cell ran changed code, so none is a benchmark for this patch")
    if len(lines) > _MAX_LINES:
        lines[_MAX_LINES:] = [f"... and {len(lines) - _MAX_LINES:,} more"]
    for line in lines:
        print(printable(line), file=sys.stderr)
    return exit_status(found for found, _ in judged) or (NOT_JUDGED if skipped else 0)
