"""Large reads or writes whose buffer falls in a cliff that was confirmed on this machine."""

from collections.abc import Iterator
from weakref import WeakKeyDictionary

from bytelab.explain import procfs
from bytelab.explain.activity import Transfer
from bytelab.explain.detectors.base import Detector
from bytelab.explain.findings import Finding, Ledger, Tally, amount
from bytelab.explain.machine import Machine
from bytelab.explain.procfs import Descriptor
from bytelab_analysis.cliffs.model import PAGE, Cliff
from bytelab_analysis.units import format_number

_WITHIN_CACHE = 1 << 20  # beyond this, a copy is no faster than one from memory


class OffsetCliff(Detector):
    def __init__(self, machine: Machine) -> None:
        self._machine = machine
        self._ledger = Ledger()
        self._piped: WeakKeyDictionary[Descriptor, int] = WeakKeyDictionary()

    def transferred(self, transfer: Transfer) -> None:
        prefix = {"file": "", "pipe": "pipe-"}.get(transfer.descriptor.kind)
        operation = f"{prefix}{transfer.direction}"
        cliffs = [cliff for cliff in self._machine.cliffs if cliff.operation == operation]
        if not cliffs or (position := self._position(transfer)) is None or not transfer.copied:
            return
        for address, size in transfer.buffers:
            distance = address - position if transfer.direction == "read" else position - address
            cliff = next((cliff for cliff in cliffs if cliff.contains(distance)), None)
            if cliff and size >= PAGE:
                subject = (
                    f"{transfer.label} had the buffer at page offset {address % PAGE} and the "
                    f"{transfer.descriptor.kind}'s bytes at {position % PAGE}, a distance of "
                    f"{distance % PAGE}; {operation} was confirmed "
                    f"{format_number(cliff.slowdown)}x slower here at {cliff.where}"
                )
                tally = self._ledger.at(transfer.process.program, subject)
                tally.add(size, size * self._loss_ns_per_byte(cliff, size))
            position += size

    def _position(self, transfer: Transfer) -> int | None:
        """Where the kernel's side of the copy began, as far as the page offset goes."""
        descriptor = transfer.descriptor
        if descriptor.kind == "pipe":
            # Only in a stream of whole pages is it known how the bytes lie in the pipe.
            before = self._piped.get(descriptor, 0)
            self._piped[descriptor] = before + transfer.moved
            whole = not before % PAGE and not transfer.moved % PAGE
            return 0 if whole else None
        if transfer.moved < PAGE:
            return None
        if transfer.offset is not None:
            return transfer.offset
        after = procfs.position(transfer.call.tid, descriptor.fd)
        return None if after is None else after - transfer.moved

    def _loss_ns_per_byte(self, cliff: Cliff, size: int) -> float:
        """The slow copy's time, less that of the same copy outside the cliff."""
        from_memory = self._machine.costs["copy"]
        if not cliff.size or not cliff.slow_ns:
            return (cliff.slowdown - 1) * from_memory
        fast = cliff.fast_ns / cliff.size
        if size > _WITHIN_CACHE:
            fast = max(fast, from_memory)
        return max(0, cliff.slow_ns / cliff.size - fast)

    def findings(self) -> Iterator[Finding]:
        return self._ledger.findings("offset-cliff", _describe, self._fix())

    def _fix(self) -> str:
        slow = self._machine.cliffs
        if not any(cliff.contains(0) for cliff in slow):
            return (
                "Give the buffer the page offset of the file position. From position 0 that is "
                "aligned_alloc(4096, size) in C, Layout::from_size_align(size, 4096) in Rust, or "
                "readinto an mmap.mmap(-1, size) in Python. malloc puts large blocks at offset 16."
            )
        for shift in range(64, PAGE, 64):
            if not any(cliff.contains(shift) or cliff.contains(-shift) for cliff in slow):
                return f"Start the buffer {shift} bytes beyond the file position's page offset."
        return "Move the buffer to a distance outside the bands that `bytelab cliffs` shows."


def _describe(subject: str, tally: Tally) -> str:
    return f"{amount(tally.bytes)} of {subject}"
