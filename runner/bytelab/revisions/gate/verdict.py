"""Tells what the gate found."""

from collections import Counter

from bytelab.terminal.console import print_table
from bytelab.terminal.results import print_notes
from bytelab_analysis.errors import InputError
from bytelab_analysis.files.text import printable
from bytelab_analysis.revisions.gate import CellOutcome, GateOutcome

_MAX_ROWS = 40  # gate.json has them all
_WHERE_COMMANDS_RUN = (
    "Commands run in each revision's own tree, in the folder of the experiment file, and files "
    "that git ignores are not there. For a program that the build makes, write ./program."
)


def print_verdict(gate: GateOutcome) -> int:
    """Returns the exit status."""
    compared = gate.compared
    rows = [_row(cell) for cell in compared[:_MAX_ROWS]]
    if rows:
        speed = all(cell.metric == "speed" for cell in compared)
        ratio = "head's speed over base's" if speed else "head over base; above 1x is better"
        print_table(["experiment", "cell", ratio, "pairs", "", ""], rows, numeric=(2, 3))
    if len(compared) > _MAX_ROWS:
        print(f"... and {len(compared) - _MAX_ROWS:,} more in gate.json")
    _print_reasons(gate.having("failed", "doubted", "not compared"))
    print_notes(gate.notes)
    if gate.decision == "nothing compared":
        raise InputError(f"{gate.headline} {_WHERE_COMMANDS_RUN if gate.build else ''}".strip())
    print(f"\n{gate.headline}")
    return gate.exit_status


def _row(cell: CellOutcome) -> list[str]:
    """A long reason follows the table."""
    figures = [
        "" if cell.outcome == "failed" else cell.figure,
        str(cell.ratio.n) if cell.ratio else "",
    ]
    remark = ", ".join(cell.doubts) if cell.outcome in ("failed", "doubted") else cell.reason
    return [cell.experiment, cell.cell, *figures, cell.outcome, remark]


def _print_reasons(cells: list[CellOutcome]) -> None:
    """One line a reason, however many cells it struck."""
    first = {cell.reason: cell for cell in reversed(cells)}
    for reason, count in Counter(cell.reason for cell in cells).items():
        cell, more = first[reason], f" and {count - 1:,} more" if count > 1 else ""
        print(printable(f"{cell.outcome}: {cell.label}{more}: {reason}"))
