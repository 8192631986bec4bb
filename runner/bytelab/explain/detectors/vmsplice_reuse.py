"""Pages that are given to vmsplice again."""

import mmap
from collections.abc import Iterator, Set
from weakref import WeakKeyDictionary

from bytelab.explain.accounting.account import Accounts
from bytelab.explain.accounting.activity import Process, Transfer, Watched
from bytelab.explain.detectors.base import Detector
from bytelab.explain.detectors.ranges import Ranges
from bytelab.explain.findings import Change, Lead, Tally, amount
from bytelab.explain.machine import Machine

_CLONE_VM = 0x100
_ADVICE = (
    "vmsplice lends pages, and a reader that splices them on, as pv does, holds them even after "
    "the pipe is empty: rewriting them corrupts its stream. Unless the bytes never change, drop "
    "sent pages with madvise(MADV_DONTNEED) or munmap before refilling the buffer, or use write."
)


class VmspliceReuse(Detector):
    kind = "vmsplice-reuse"

    def __init__(self, machine: Machine, accounts: Accounts) -> None:
        super().__init__(machine, accounts)
        self._spliced: WeakKeyDictionary[Process, Ranges] = WeakKeyDictionary()

    def transferred(self, transfer: Transfer) -> None:
        if transfer.watched.call.name != "vmsplice" or transfer.direction != "write":
            return
        spliced = self._spliced.setdefault(transfer.process, Ranges())
        again = 0
        for part in transfer.buffers:
            again += spliced.remove(*part)
            spliced.add(*part)
        if again:
            self._ledger.at(transfer.process.program, transfer.file.name).add(
                transfer.watched, again
            )

    def called(self, watched: Watched) -> None:
        """After these calls, the same addresses stand for other pages. A gap may have held one."""
        call = watched.call
        address, size, third, *_ = call.args
        forks = call.name == "fork" or (call.name == "clone" and not address & _CLONE_VM)
        if watched.after_gap or forks:  # after a fork, a store copies a page that is still held
            self._spliced.pop(watched.process, None)
        if call.result < 0 or not (spliced := self._spliced.get(watched.process)):
            return
        if call.name == "munmap" or (call.name == "madvise" and third == mmap.MADV_DONTNEED):
            spliced.remove(address, size + -size % mmap.PAGESIZE)
        elif call.name == "mmap":
            spliced.remove(call.result, size)

    def leads(self) -> Iterator[Lead]:
        return self._ledger.leads(self.kind, _describe, _ADVICE, correctness=True)

    def change(self, met: Set[str]) -> Change | str:
        return "it is a risk to correctness, which no timing can show"


def _describe(subject: str, tally: Tally) -> str:
    return (
        f"{tally.count} vmsplice calls to {subject} lent {amount(tally.bytes)} "
        "from pages that had been lent before"
    )
