"""Tells what the gate found."""

from collections import Counter
from collections.abc import Sequence
from typing import get_args

from bytelab.gate.judge import Finding, Outcome
from bytelab.terminal.console import print_table
from bytelab_analysis.errors import InputError
from bytelab_analysis.figures import format_ratio
from bytelab_analysis.text import printable

_MAX_ROWS = 40  # gate.json has them all
_ORDER: tuple[Outcome, ...] = get_args(Outcome)


def print_verdict(findings: Sequence[Finding], margin: float) -> int:
    """Returns the exit status."""
    ranked = sorted(findings, key=lambda f: (_ORDER.index(f.outcome), _speed(f)))
    rows = [
        [f.experiment, f.cell, format_ratio(f.ratio), str(f.ratio.n), f.outcome]
        for f in ranked
        if f.ratio
    ]
    if rows:
        headers = ["experiment", "cell", "head's speed over base's", "pairs", ""]
        print_table(headers, rows[:_MAX_ROWS], numeric=(2, 3))
    if len(rows) > _MAX_ROWS:
        print(f"... and {len(rows) - _MAX_ROWS:,} more in gate.json")
    _print_uncompared([finding for finding in findings if finding.outcome == "not compared"])
    if not rows:
        raise InputError("no cell ran in both builds, so the gate has checked nothing")

    counts = Counter(finding.outcome for finding in findings)
    slower = f"slower by more than {margin * 100:g}%"
    if counts["slower"]:
        print(f"\nFAILED: {counts['slower']:,} of {len(rows):,} cells confirmed {slower}.")
    else:
        print(f"\nPassed: none of {len(rows):,} cells confirmed {slower}.")
    if counts["unconfirmed"]:
        print(f"Too noisy or too near the margin to tell: {counts['unconfirmed']:,}.")
    return int(counts["slower"] > 0)


def _print_uncompared(findings: list[Finding]) -> None:
    """One line a reason, however many cells it struck."""
    first = {finding.reason: finding for finding in reversed(findings)}
    for reason, count in Counter(finding.reason for finding in findings).items():
        cell = f"{first[reason].experiment} {first[reason].cell}"
        more = f" and {count - 1:,} more" if count > 1 else ""
        print(printable(f"not compared: {cell}{more}: {reason}"))


def _speed(finding: Finding) -> float:
    return finding.ratio.median if finding.ratio else 0
