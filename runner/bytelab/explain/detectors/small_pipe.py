"""A pipe whose size makes the two ends wait for each other."""

import contextlib
import os
from collections.abc import Iterator
from weakref import WeakKeyDictionary

from bytelab.explain import procfs
from bytelab.explain.activity import Process, Transfer
from bytelab.explain.detectors.base import Detector
from bytelab.explain.findings import Finding, Ledger, Tally, amount
from bytelab.explain.machine import Machine
from bytelab.explain.parser import Call
from bytelab.explain.procfs import Descriptor
from bytelab_analysis.cliffs.model import PAGE
from bytelab_analysis.units import format_size

_CALLS_PER_LOOK = 64  # the other end may resize the pipe at any time


class SmallPipe(Detector):
    """Waits under tracing say nothing, so this counts calls that cannot fit without one.

    A pipe is judged at its writer, except for the command's stdin, whose writer is not traced.
    """

    def __init__(self, machine: Machine) -> None:
        self._machine = machine
        self._ledger = Ledger()
        self._looks: WeakKeyDictionary[Descriptor, tuple[int | None, int]] = WeakKeyDictionary()
        self._stdin = None
        with contextlib.suppress(OSError):
            self._stdin = os.fstat(0).st_ino

    def transferred(self, transfer: Transfer) -> None:
        pipe = transfer.descriptor
        if pipe.kind != "pipe" or transfer.asked < PAGE:
            return
        if transfer.direction == "read" and pipe.inode != self._stdin:
            return
        size, age = self._looks.get(pipe, (None, 0))
        if not age % _CALLS_PER_LOOK:
            size = procfs.pipe_size(transfer.call.tid, pipe)
        self._looks[pipe] = size, age + 1
        if size and transfer.moved >= size and (loss := self._machine.small_pipe_ns_per_byte(size)):
            subject = f"{transfer.label} that holds {format_size(size)}"
            tally = self._ledger.at(transfer.process.program, subject)
            tally.add(transfer.moved, transfer.moved * loss)

    def returned(self, call: Call, process: Process) -> None:
        if call.name == "fcntl":
            self._looks.clear()

    def findings(self) -> Iterator[Finding]:
        best = self._machine.best_pipe_size
        fix = (
            f"Enlarge the pipe from either end with fcntl(fd, F_SETPIPE_SZ, {best}), and check the "
            f"result. {format_size(best)} was the fastest size here."
        )
        return self._ledger.findings("small-pipe", _describe, fix)


def _describe(subject: str, tally: Tally) -> str:
    return (
        f"{tally.calls:,} {subject} moved {amount(tally.bytes / tally.calls)} each, "
        "a whole pipe or more, so the two ends had to take turns"
    )
