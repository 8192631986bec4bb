"""Large reads into fresh memory."""

import mmap
from collections.abc import Iterator
from dataclasses import dataclass, field
from weakref import WeakKeyDictionary

from bytelab.explain import procfs
from bytelab.explain.activity import Process, Transfer
from bytelab.explain.detectors.base import Detector
from bytelab.explain.findings import Finding, Ledger, Tally, amount
from bytelab.explain.machine import Machine
from bytelab.explain.parser import Call
from bytelab.explain.ranges import Ranges

_LARGE = 32 << 10
_ONE_BUFFER = 2 << 20  # even a buffer that is used again has to be faulted in once
_PIECES = "Read in pieces of about 256 KiB into one buffer that is used again, or mmap the file."
_HUGE = " If it must all be in memory, align it to 2 MiB and madvise it MADV_HUGEPAGE first."


@dataclass
class _Memory:
    fresh: Ranges = field(default_factory=Ranges)  # mapped, and not yet read into
    heap_end: int = 0
    faults: int | None = None  # the kernel's count at the last look


class PageFaults(Detector):
    """Believes a fault only if the memory was new and the kernel counted one."""

    def __init__(self, machine: Machine) -> None:
        self._machine = machine
        self._ledger = Ledger()
        self._memories: WeakKeyDictionary[Process, _Memory] = WeakKeyDictionary()

    def returned(self, call: Call, process: Process) -> None:
        if call.error or call.name not in ("mmap", "mremap", "munmap", "brk", "madvise"):
            return
        memory = self._memories.setdefault(process, _Memory())
        address, size, third, flags, *_ = call.args
        if call.name == "mmap" and flags & mmap.MAP_ANONYMOUS:
            memory.fresh.add(call.value, size)
        elif call.name == "mremap":
            memory.fresh.remove(address, size)
            memory.fresh.add(call.value + size, max(0, third - size))
        elif call.name == "munmap":
            memory.fresh.remove(address, size)
        elif call.name == "madvise" and third == mmap.MADV_DONTNEED:
            memory.fresh.add(address, size)
        elif call.name == "brk":
            if 0 < memory.heap_end < call.value:
                memory.fresh.add(memory.heap_end, call.value - memory.heap_end)
            memory.heap_end = call.value
        memory.faults = procfs.minor_faults(process.pid)

    def transferred(self, transfer: Transfer) -> None:
        if transfer.direction != "read" or transfer.moved < _LARGE:
            return
        memory = self._memories.get(transfer.process)
        fresh = sum(memory.fresh.remove(*part) for part in transfer.buffers) if memory else 0
        if not memory or not fresh:
            return
        before, memory.faults = memory.faults, procfs.minor_faults(transfer.process.pid)
        if before is None or memory.faults is None:
            return
        if faults := min(memory.faults - before, fresh // mmap.PAGESIZE):
            tally = self._ledger.at(transfer.process.program, transfer.label)
            tally.add(fresh, faults * self._machine.costs["fault"], calls=faults)

    def findings(self) -> Iterator[Finding]:
        fix = _PIECES + _HUGE * self._machine.huge_pages
        found = self._ledger.findings("page-faults", _describe, fix)
        least = _ONE_BUFFER // mmap.PAGESIZE * self._machine.costs["fault"]
        return (finding for finding in found if (finding.estimated_loss_ns or 0) > least)


def _describe(subject: str, tally: Tally) -> str:
    return (
        f"{subject} filled {amount(tally.bytes)} of newly mapped memory, "
        f"which took {tally.calls:,} page faults"
    )
