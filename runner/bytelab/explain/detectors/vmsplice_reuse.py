"""Lent pages that are lent again."""

import mmap
from collections.abc import Iterator
from weakref import WeakKeyDictionary

from bytelab.explain.activity import Process, Transfer
from bytelab.explain.detectors.base import Detector
from bytelab.explain.findings import Finding, Ledger, Tally, amount
from bytelab.explain.parser import Call
from bytelab.explain.ranges import Ranges

_FIX = (
    "vmsplice lends pages, and a reader that splices them on, as pv does, holds them even after "
    "the pipe is empty: rewriting them corrupts its stream. Unless the bytes never change, drop "
    "sent pages with madvise(MADV_DONTNEED) or munmap before refilling the buffer, or use write."
)


class VmspliceReuse(Detector):
    def __init__(self) -> None:
        self._ledger = Ledger()
        self._lent: WeakKeyDictionary[Process, Ranges] = WeakKeyDictionary()

    def transferred(self, transfer: Transfer) -> None:
        if transfer.call.name != "vmsplice" or transfer.direction != "write":
            return
        lent = self._lent.setdefault(transfer.process, Ranges())
        again = 0
        for part in transfer.buffers:
            again += lent.remove(*part)
            lent.add(*part)
        if again:
            self._ledger.at(transfer.process.program, transfer.descriptor.name).add(again)

    def returned(self, call: Call, process: Process) -> None:
        """After these calls, the same addresses stand for other pages."""
        if call.error or not (lent := self._lent.get(process)):
            return
        address, size, third, *_ = call.args
        if call.name == "munmap" or (call.name == "madvise" and third == mmap.MADV_DONTNEED):
            lent.remove(address, size + -size % mmap.PAGESIZE)
        elif call.name == "mmap":
            lent.remove(call.value, size)

    def findings(self) -> Iterator[Finding]:
        return self._ledger.findings("vmsplice-reuse", _describe, _FIX, correctness=True)


def _describe(subject: str, tally: Tally) -> str:
    return (
        f"{tally.calls:,} vmsplice calls to {subject} lent {amount(tally.bytes)} "
        "from pages that had been lent before"
    )
