"""Tells what the gate found."""

from collections import Counter

from bytelab.terminal.console import print_table
from bytelab_analysis.errors import InputError
from bytelab_analysis.revisions.gate import CellOutcome, GateOutcome
from bytelab_analysis.text import printable

_MAX_ROWS = 40  # gate.json has them all
WHERE_COMMANDS_RUN = (
    "Commands run in each revision's own tree, in the folder of the experiment file, and files "
    "that git ignores are not there."
)


def print_verdict(gate: GateOutcome) -> int:
    """Returns the exit status."""
    compared = gate.compared
    rows = [
        [c.experiment, c.cell, c.figure, str(c.ratio.n) if c.ratio else "", c.outcome, c.reason]
        for c in compared[:_MAX_ROWS]
    ]
    if rows:
        speed = all(cell.metric == "speed" for cell in compared)
        ratio = "head's speed over base's" if speed else "head over base; above 1x is better"
        print_table(["experiment", "cell", ratio, "pairs", "", ""], rows, numeric=(2, 3))
    if len(compared) > _MAX_ROWS:
        print(f"... and {len(compared) - _MAX_ROWS:,} more in gate.json")
    _print_uncompared(gate.having("not compared"))
    if gate.decision == "nothing compared":
        raise InputError(f"{gate.headline} {WHERE_COMMANDS_RUN * bool(gate.build)}".strip())
    print(f"\n{gate.headline}")
    return int(gate.decision == "failed")


def _print_uncompared(cells: list[CellOutcome]) -> None:
    """One line a reason, however many cells it struck."""
    first = {cell.reason: cell for cell in reversed(cells)}
    for reason, count in Counter(cell.reason for cell in cells).items():
        more = f" and {count - 1:,} more" if count > 1 else ""
        print(printable(f"not compared: {first[reason].label}{more}: {reason}"))
