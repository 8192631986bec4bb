"""Copies at a distance that was confirmed slow on this machine."""

from collections.abc import Iterator, Set
from weakref import WeakKeyDictionary

from bytelab.explain.accounting.account import Accounts
from bytelab.explain.accounting.activity import Process, Transfer
from bytelab.explain.detectors.base import Detector
from bytelab.explain.findings import Change, Lead, Tally, amount
from bytelab.explain.machine import Machine
from bytelab_analysis.cliffs.model import PAGE, Cliff
from bytelab_analysis.units import format_number

_LARGE_BLOCK = 32 << 10
_WITHIN_CACHE = 1 << 20  # beyond this, a copy is no faster than one from memory
_FIXES = {
    "C": "aligned_alloc(4096, size) starts a page; malloc puts large blocks at offset 16",
    "Rust": "Layout::from_size_align(size, 4096) starts a page; a large Vec is at offset 16",
    "Python": "readinto an mmap.mmap(-1, size), which starts a page",
    "Go": "a buffer from unix.Mmap starts a page",
}


class OffsetCliff(Detector):
    kind = "offset-cliff"
    fixes = _FIXES

    def __init__(self, machine: Machine, accounts: Accounts) -> None:
        super().__init__(machine, accounts)
        self._piped: WeakKeyDictionary[Process, dict[int, int]] = WeakKeyDictionary()

    def transferred(self, transfer: Transfer) -> None:
        prefix = {"file": "", "pipe": "pipe-"}.get(transfer.file.kind)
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
                    f"{transfer.file.kind}'s bytes at {position % PAGE}, a distance of "
                    f"{distance % PAGE}; {operation} was confirmed "
                    f"{format_number(cliff.slowdown)}x slower here at {cliff.where}"
                )
                tally = self._ledger.at(transfer.process.program, subject)
                loss_ns = size * self._loss_ns_per_byte(cliff, size) * transfer.watched.weight
                tally.add(transfer.watched, size, loss_ns)
            position += size

    def _position(self, transfer: Transfer) -> int | None:
        """Returns where the kernel's side of the copy began, as far as the page offset goes."""
        if transfer.file.kind != "pipe":
            return transfer.position
        # Only in a stream of whole pages is it known how the bytes lie in the pipe.
        piped = self._piped.setdefault(transfer.process, {})
        before = piped.get(transfer.file.fd, 0)
        piped[transfer.file.fd] = before + transfer.moved
        return None if before % PAGE or transfer.moved % PAGE else 0

    def _loss_ns_per_byte(self, cliff: Cliff, size: int) -> float:
        """The loss is the slow copy's time, less that of the same copy outside the cliff."""
        from_memory = self._machine.costs["copy"]
        if not cliff.size or not cliff.slow_ns:
            return (cliff.slowdown - 1) * from_memory
        fast = cliff.fast_ns / cliff.size
        if size > _WITHIN_CACHE:
            fast = max(fast, from_memory)
        return max(0, cliff.slow_ns / cliff.size - fast)

    def leads(self) -> Iterator[Lead]:
        return self._ledger.leads(self.kind, _describe, self._advice())

    def _advice(self) -> str:
        slow = self._machine.cliffs
        if not any(cliff.contains(0) for cliff in slow):
            return "Give the buffer the page offset of the file position."
        for shift in range(64, PAGE, 64):
            if not any(cliff.contains(shift) or cliff.contains(-shift) for cliff in slow):
                return f"Start the buffer {shift} bytes beyond the file position's page offset."
        return "Move the buffer to a distance outside the bands that `bytelab cliffs` shows."

    def change(self, met: Set[str]) -> Change | str:
        env = {"BYTELAB_FIX_PAGE_ALIGN": str(_LARGE_BLOCK)}
        return Change("malloc's large blocks at the start of a page", env)


def _describe(subject: str, tally: Tally) -> str:
    return f"{amount(tally.bytes)} of {subject}"
