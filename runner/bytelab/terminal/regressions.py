"""What `--fail-on-regression` found."""

import sys
from collections.abc import Sequence

from bytelab_analysis.figures import format_comparison, how_far, result_label
from bytelab_analysis.regressions import can_be_judged, exit_status, standing
from bytelab_analysis.summary import Comparison
from bytelab_analysis.text import printable

_HEADINGS = {
    "slower": "regression",
    "doubted": "not judged",
    "suspect": "not judged",
    "open": "undecided",
}
_MAX_LINES = 20


def print_regressions(comparisons: Sequence[Comparison]) -> int:
    """Names what did not pass, on stderr. Returns the exit status."""
    judged = [(standing(each), each) for each in comparisons if can_be_judged(each)]
    lines = [
        f"{heading}: {c.candidate.experiment} {result_label(c.candidate)}: "
        + "; ".join(filter(None, [" ".join(format_comparison(c)).strip(), how_far(c)]))
        for wanted, heading in _HEADINGS.items()
        for found, c in judged
        if found == wanted
    ]
    if len(lines) > _MAX_LINES:
        lines[_MAX_LINES:] = [f"... and {len(lines) - _MAX_LINES:,} more"]
    for line in lines:
        print(printable(line), file=sys.stderr)
    return exit_status(found for found, _ in judged)
