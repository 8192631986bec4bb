"""A diagnosis on a terminal."""

import shutil
import sys
import textwrap

from bytelab.explain.diagnosis import Diagnosis
from bytelab.explain.findings import Finding, amount
from bytelab.terminal.console import console
from bytelab_analysis.text import printable
from bytelab_analysis.units import format_time

_MAX_WIDTH = 100
_MAX_FINDINGS = 12


def print_diagnosis(diagnosis: Diagnosis) -> None:
    for number, finding in enumerate(diagnosis.findings[:_MAX_FINDINGS], 1):
        heading = f"{number}. {finding.kind} in {printable(finding.program)}: {_harm(finding)}"
        console().print(heading, style="bold")
        _paragraph(finding.evidence, "   evidence: ")
        _paragraph(finding.fix, "   fix:      ")
        print()
    if (more := len(diagnosis.findings) - _MAX_FINDINGS) > 0:
        print(f"... and {more:,} more, which --json lists.")
    if not diagnosis.findings:
        print("No findings.")
    summary = (
        f"Traced {diagnosis.calls:,} calls, which read {amount(diagnosis.bytes_read)} and wrote "
        f"{amount(diagnosis.bytes_written)}."
    )
    if diagnosis.minor_findings:
        summary += f" Too small to matter: {diagnosis.minor_findings:,} more, which --all shows."
    _paragraph(summary)
    if any(finding.estimated_loss_ns for finding in diagnosis.findings):
        _paragraph(
            f"Estimates come from this machine's costs as of {diagnosis.machine_measured[:10]}, "
            "not from the traced run. To prove a fix: bytelab measure 'BEFORE' 'AFTER'"
        )
    for note in diagnosis.notes:
        _paragraph(note)


def _harm(finding: Finding) -> str:
    if finding.correctness:
        return "a risk to correctness"
    if finding.estimated_loss_ns is None:
        return "no estimate"
    return f"an estimated {format_time(finding.estimated_loss_ns)} lost"


def _paragraph(text: str, label: str = "") -> None:
    """Wrapped for a terminal, and one line for a log or for grep."""
    if not sys.stdout.isatty():
        print(label + printable(text))
        return
    wrapper = textwrap.TextWrapper(
        width=max(40, min(shutil.get_terminal_size().columns, _MAX_WIDTH)),
        initial_indent=label,
        subsequent_indent=" " * len(label),
        break_on_hyphens=False,
    )
    print(wrapper.fill(printable(text)))
