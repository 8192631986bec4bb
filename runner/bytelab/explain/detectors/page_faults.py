"""Large reads into fresh memory."""

import mmap
from collections.abc import Iterator

from bytelab.explain.activity import Transfer
from bytelab.explain.detectors.base import Detector
from bytelab.explain.findings import Lead, Ledger, Tally, amount
from bytelab.explain.machine import Machine

_LARGE = 32 << 10
_ONE_BUFFER = 2 << 20  # even a buffer that is used again has to be faulted in once
_PIECES = "Read in pieces of about 256 KiB into one buffer that is used again, or mmap the file."
_HUGE = " If it must all be in memory, align it to 2 MiB and madvise it MADV_HUGEPAGE first."


class PageFaults(Detector):
    """The faults are those that the kernel counted during the read."""

    def __init__(self, machine: Machine) -> None:
        self._machine = machine
        self._ledger = Ledger()

    def transferred(self, transfer: Transfer) -> None:
        watched = transfer.watched
        if transfer.moved >= _LARGE and (faults := watched.call.faults):
            tally = self._ledger.at(transfer.process.program, transfer.label)
            loss_ns = faults * watched.weight * self._machine.costs["fault"]
            tally.add(watched, min(transfer.moved, faults * mmap.PAGESIZE), loss_ns, calls=faults)

    def leads(self) -> Iterator[Lead]:
        advice = _PIECES + _HUGE * self._machine.huge_pages
        least = _ONE_BUFFER // mmap.PAGESIZE + 1
        return self._ledger.leads("page-faults", _describe, advice, least_calls=least)


def _describe(subject: str, tally: Tally) -> str:
    return (
        f"{subject} filled {amount(tally.bytes)} of newly mapped memory, "
        f"which took {tally.count} page faults"
    )
