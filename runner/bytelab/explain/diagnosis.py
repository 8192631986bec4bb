"""From a command to its ranked findings."""

import contextlib
import signal
from collections.abc import Sequence
from dataclasses import dataclass

from bytelab.explain.detectors.copy_through import CopyThrough
from bytelab.explain.detectors.failed_tuning import FailedTuning
from bytelab.explain.detectors.offset_cliff import OffsetCliff
from bytelab.explain.detectors.page_faults import PageFaults
from bytelab.explain.detectors.small_io import SmallIo
from bytelab.explain.detectors.small_pipe import SmallPipe
from bytelab.explain.detectors.vmsplice_reuse import VmspliceReuse
from bytelab.explain.findings import Finding, amount, least_loss_ns, rank
from bytelab.explain.machine import Machine, load_machine
from bytelab.explain.observer import Observer
from bytelab.explain.tracer import Tracer, find_strace
from bytelab.session import open_session

INTERRUPTED = 128 + signal.SIGINT


@dataclass(frozen=True)
class Diagnosis:
    findings: list[Finding]
    minor_findings: int  # left out as too small to matter
    notes: list[str]  # what the findings may have missed
    exit_status: int | None  # the command's; None if the lab was interrupted first
    calls: int
    bytes_read: int
    bytes_written: int
    machine_measured: str


def diagnose(command: Sequence[str], stdout: int, refresh: bool, minor: bool) -> Diagnosis:
    """An interruption ends the command, and what was seen until then is judged."""
    strace = find_strace()
    with open_session() as session:  # tracing would spoil another lab's timings
        machine = load_machine(session.executor, refresh)
        with contextlib.closing(Tracer(strace, command, stdout, session.guard.mark)) as tracer:
            detectors = [
                OffsetCliff(machine),
                SmallIo(machine),
                SmallPipe(machine),
                PageFaults(machine),
                CopyThrough(machine, tracer.await_return),
                VmspliceReuse(),
                FailedTuning(),
            ]
            observer, status = Observer(detectors), None
            with contextlib.suppress(KeyboardInterrupt):
                for event in tracer.events():
                    observer.see(event)
                status = tracer.wait()

    found = rank(finding for detector in detectors for finding in detector.findings())
    least = 0 if minor else least_loss_ns(observer.user_ns, observer.calls)
    shown = [f for f in found if f.estimated_loss_ns is None or f.estimated_loss_ns >= least]
    return Diagnosis(
        findings=shown,
        minor_findings=len(found) - len(shown),
        notes=_notes(machine, observer, status),
        exit_status=status,
        calls=observer.calls,
        bytes_read=observer.moved["read"],
        bytes_written=observer.moved["write"],
        machine_measured=machine.measured,
    )


def _notes(machine: Machine, observer: Observer, status: int | None) -> list[str]:
    notes = [
        f"Cliffs of {skip.operation} are unknown: {skip.reason}. --refresh tries again."
        for skip in machine.unprobed
    ]
    if observer.unseen_bytes:
        notes.append(
            f"{amount(observer.unseen_bytes)} could not be judged: /proc did not show where they "
            "went. That happens when a process makes itself undumpable or changes its user."
        )
    if status is None:
        notes.append("Interrupted: this covers only what the command had done by then.")
    elif not observer.programs:
        notes.append("The command could not be started, so nothing was judged.")
    elif status:
        notes.append(f"The command failed with status {status}: its work may be incomplete.")
    return notes
