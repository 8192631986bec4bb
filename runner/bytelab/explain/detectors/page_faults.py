"""Large reads into fresh memory."""

import mmap
import os
from collections.abc import Iterator, Set

from bytelab.explain.accounting.activity import Transfer
from bytelab.explain.detectors.base import Detector
from bytelab.explain.findings import Change, Lead, Tally, amount

_LARGE = 32 << 10
_ONE_BUFFER = 2 << 20  # even a buffer that is used again has to be faulted in once
_KEEP_MEMORY = f"glibc.malloc.mmap_threshold={32 << 20}:glibc.malloc.trim_threshold={1 << 30}"
_PIECES = "Read in pieces of about 256 KiB into one buffer that is used again, or mmap the file."
_HUGE = " If it must all be in memory, align it to 2 MiB and madvise it MADV_HUGEPAGE first."
_FIXES = {
    "C": "allocate the buffer once, outside the loop",
    "Rust": "read into one Vec that is kept, in place of fs::read or read_to_end",
    "Python": "call readinto on one bytearray, in place of read()",
    "Go": "call Read on one slice, in place of os.ReadFile or io.ReadAll",
}


class PageFaults(Detector):
    """The faults are those that the kernel counted during the read."""

    kind = "page-faults"
    fixes = _FIXES

    def transferred(self, transfer: Transfer) -> None:
        watched = transfer.watched
        if transfer.moved >= _LARGE and (faults := watched.call.faults):
            tally = self._ledger.at(transfer.process.program, transfer.label)
            loss_ns = faults * watched.weight * self._machine.costs["fault"]
            tally.add(watched, min(transfer.moved, faults * mmap.PAGESIZE), loss_ns, calls=faults)

    def leads(self) -> Iterator[Lead]:
        advice = _PIECES + _HUGE if self._machine.huge_pages else _PIECES
        least = _ONE_BUFFER // mmap.PAGESIZE + 1
        return self._ledger.leads(self.kind, _describe, advice, least_calls=least)

    def change(self, met: Set[str]) -> Change | str:
        title = "a malloc that keeps freed memory"
        tunables = [os.environ.get("GLIBC_TUNABLES", ""), _KEEP_MEMORY]
        if self._machine.huge_pages:
            title += " and asks for huge pages"
            tunables.append("glibc.malloc.hugetlb=1")
        return Change(title, {"GLIBC_TUNABLES": ":".join(filter(None, tunables))}, preloaded=False)


def _describe(subject: str, tally: Tally) -> str:
    return (
        f"{subject} filled {amount(tally.bytes)} of newly mapped memory, "
        f"which took {tally.count} page faults"
    )
