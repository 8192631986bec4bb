"""A diagnosis on a terminal."""

import shutil
import sys
import textwrap

from bytelab.explain.accounting.account import ProcessTime
from bytelab.explain.diagnosis import Diagnosis
from bytelab.explain.findings import Finding, Proof, amount
from bytelab.terminal.console import console
from bytelab_analysis.files.text import printable
from bytelab_analysis.units import format_time

_MAX_WIDTH = 100
_MAX_FINDINGS = 12
_MAX_PROCESSES = 6
_LEAST_SHARE = 0.02  # of a process's time, for a line of its own
_NOTABLY_MAPPED = 4 << 20  # beyond locales and the loader's cache
_CROWDED = 0.1  # the share of waiting for a CPU that is worth a sentence
_WAITS = {
    "storage": "storage",
    "events": "any of several descriptors",
    "cpu": "a CPU",
    "thread": "another thread",
    "other": "something else",
}


def print_diagnosis(diagnosis: Diagnosis) -> None:
    _print_account(diagnosis)
    for number, finding in enumerate(diagnosis.findings[:_MAX_FINDINGS], 1):
        heading = f"{number}. {finding.kind} in {printable(finding.program)}: {_harm(finding)}"
        console().print(heading, style="bold")
        _paragraph(finding.evidence, "   evidence: ")
        if finding.call_site:
            _paragraph(finding.call_site, "   where:    ")
        _paragraph(finding.fix, "   fix:      ")
        if finding.proof:
            _paragraph(_proof(finding, finding.proof), "   proof:    ")
        print()
    if (more := len(diagnosis.findings) - _MAX_FINDINGS) > 0:
        print(f"... and {more:,} more, which --json lists.")
    _paragraph(_remainder(diagnosis))
    _paragraph(_totals(diagnosis))
    if any(finding.estimated_loss_ns for finding in diagnosis.findings):
        prove = "" if diagnosis.findings[0].proof else "add --prove, or "
        _paragraph(
            f"Estimates come from this run, and this machine's costs as of "
            f"{diagnosis.machine_measured[:10]}. To test a fix, {prove}run: "
            "bytelab measure 'BEFORE' 'AFTER'"
        )
    for note in diagnosis.notes:
        _paragraph(note)


def _totals(diagnosis: Diagnosis) -> str:
    about, watched = "", "all"
    if diagnosis.watched_calls < diagnosis.calls:
        about, watched = "about ", f"{diagnosis.watched_calls:,}"
    text = (
        f"The command made {about}{diagnosis.calls:,} calls, of which {watched} were watched. It "
        f"read {about}{amount(diagnosis.bytes_read)} and wrote {amount(diagnosis.bytes_written)}."
    )
    if (mapped := sum(process.bytes_mapped for process in diagnosis.processes)) >= _NOTABLY_MAPPED:
        text += f" It mapped {amount(mapped)} of files."
    if diagnosis.minor_findings:
        text += f" Too small to matter: {diagnosis.minor_findings:,} more, which --all shows."
    return text


def _print_account(diagnosis: Diagnosis) -> None:
    heading = f"Where the time went: {format_time(diagnosis.wall_ns)}, not counting the tracing"
    console().print(heading, style="bold")
    notable = [p for p in diagnosis.processes if p.wall_ns >= _LEAST_SHARE * diagnosis.wall_ns]
    for process in notable[:_MAX_PROCESSES]:
        who = f"pid {process.pid}" if process.count == 1 else f"{process.count:,} processes"
        if process.threads > 1:
            who += f", {process.threads} threads, {format_time(process.cpu_ns)} of CPU"
        print(f"  {printable(process.program)} ({who}): {format_time(process.wall_ns)}")
        shares = _shares(process)
        rest_ns = process.wall_ns - sum(ns for _, ns in shares)
        for what, ns in [*shares, ("the rest", rest_ns)]:
            if ns >= _LEAST_SHARE * process.wall_ns > 0:
                print(f"    {ns / process.wall_ns:4.0%} {format_time(ns):>9}  {printable(what)}")
    if more := len(diagnosis.processes) - len(notable[:_MAX_PROCESSES]):
        print(f"  ... and {more:,} more, which --json lists.")
    if diagnosis.bottleneck:
        _paragraph(f"The bottleneck is {diagnosis.bottleneck}: the other stages wait for it.")
    print()


def _shares(process: ProcessTime) -> list[tuple[str, int]]:
    """Those worth a line, the largest first."""
    shares = [
        ("user code", process.user_ns),
        *((f"kernel: {what}", ns) for what, ns in process.kernel.items()),
        *((f"waiting for {_WAITS.get(w, f'a {w}')}", ns) for w, ns in process.waiting.items()),
    ]
    large = [share for share in shares if share[1] >= _LEAST_SHARE * process.wall_ns]
    return sorted(large, key=lambda share: -share[1])


def _remainder(diagnosis: Diagnosis) -> str:
    """What the findings leave open. Their absence alone must not read as a clean bill of health."""
    text = "" if diagnosis.findings else "No findings. "
    if not diagnosis.wall_ns:
        return text.strip()
    first, share = diagnosis.processes[0], diagnosis.unexplained_ns / diagnosis.wall_ns
    if (queued_ns := first.waiting.get("cpu", 0)) >= _CROWDED * first.wall_ns > 0:
        text += (
            f"{first.program} spent {queued_ns / first.wall_ns:.0%} of its time waiting for a CPU, "
            "which the estimates leave out. "
        )
    if diagnosis.computing:
        hot = {name: part for name, part in first.hottest.items() if part >= 0.005}
        hottest = ", ".join(f"{name} ({part:.0%})" for name, part in hot.items())
        return (
            f"{text}{first.program} is simply computing: its time goes to its own code, and not "
            f"to moving bytes. Hottest: {hottest}."
        )
    text += f"{share:.0%} of the time, {format_time(diagnosis.unexplained_ns)}, is unexplained."
    if share > 0.5 and (shares := [s for s in _shares(first) if s[0] != "waiting for a CPU"]):
        text += (
            f" It may still be avoidable; the largest share of {first.program} is {shares[0][0]}."
        )
    return text


def _proof(finding: Finding, proof: Proof) -> str:
    if not proof.change:
        return f"{proof.outcome}, so the estimate stands: {proof.detail}."
    text = f"{proof.outcome}. With {proof.change}: {proof.detail}."
    if proof.measured_gain_ns is not None:
        gain = "gain" if proof.measured_gain_ns >= 0 else "loss"
        text += (
            f" The measured {gain} is {format_time(abs(proof.measured_gain_ns))}; the estimated "
            f"gain was {format_time(finding.estimated_loss_ns or 0)}."
        )
    return text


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
