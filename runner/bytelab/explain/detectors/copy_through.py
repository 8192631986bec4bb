"""Bytes read and written on unchanged, where splice or copy_file_range would serve."""

from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from weakref import WeakKeyDictionary

from bytelab.explain.accounting.account import Accounts
from bytelab.explain.accounting.activity import Process, Transfer
from bytelab.explain.detectors.base import Detector
from bytelab.explain.findings import Lead, Tally, amount
from bytelab.explain.machine import Machine
from bytelab.explain.tracing.events import File
from bytelab_analysis.units import format_number

_ENDS = ("file", "pipe", "socket")
_IN_KERNEL = {"copy-file-range": "copy_file_range", "sendfile": "sendfile", "splice": "splice"}
_MAX_UNPROVEN = 16
_FIXES = {
    "C": "copy_file_range between files, splice to or from a pipe, sendfile to a socket",
    "Rust": "std::io::copy chooses the call",
    "Python": "shutil.copyfile, os.splice or socket.sendfile",
    "Go": "io.Copy between the *os.File or *net.TCPConn values themselves",
    "shell": "`program < file` saves `cat file | program`",
}


@dataclass
class _Relay:
    """One process's last read, and what became of the earlier ones."""

    source: File | None = None
    unsent: tuple[int, int] = (0, 0)  # the address and length of the rest of the last read
    intact: bool = False
    unproven: list[tuple[File, Transfer]] = field(default_factory=list)


class CopyThrough(Detector):
    """A program may edit its buffer in place, as tr does, so the tracer compares some checksums."""

    kind = "copy-through"
    fixes = _FIXES

    def __init__(self, machine: Machine, accounts: Accounts) -> None:
        super().__init__(machine, accounts)
        self._relays: WeakKeyDictionary[Process, _Relay] = WeakKeyDictionary()
        self._editors: set[str] = set()
        self._file_copiers: set[str] = set()

    def transferred(self, transfer: Transfer) -> None:
        if not transfer.copied:
            return
        relay = self._relays.setdefault(transfer.process, _Relay())
        address, size = transfer.buffers[0]
        if transfer.watched.after_gap:
            relay.source = None
        if transfer.direction == "read":
            relay.source = transfer.file if transfer.file.kind in _ENDS else None
            relay.unsent = address, size
            return
        if not relay.source or transfer.file.kind not in _ENDS:
            return
        if transfer.watched.call.intact < 0:
            self._editors.add(transfer.process.program)
        if address == relay.unsent[0] and size <= relay.unsent[1]:
            relay.unsent = address + size, relay.unsent[1] - size
            relay.intact |= transfer.watched.call.intact > 0
            relay.unproven = [*relay.unproven[-_MAX_UNPROVEN:], (relay.source, transfer)]
            while relay.intact and relay.unproven:
                self._count(*relay.unproven.pop())

    def ended(self, process: Process, account: object) -> None:
        self._relays.pop(process, None)  # its transfers would keep the process alive

    def _count(self, source: File, write: Transfer) -> None:
        saved_ns = self._machine.costs["copy"]
        if source.kind == write.file.kind == "file" and (best := self._best_file_copy()):
            ways = self._machine.file_copies
            saved_ns = max(0, ways["read-write"] - ways[best])
            self._file_copiers.add(write.process.program)
        tally = self._ledger.at(write.process.program, f"from {source.name} to {write.file.name}")
        tally.add(write.watched, write.moved, write.moved * write.watched.weight * saved_ns)

    def _best_file_copy(self) -> str:
        ways = self._machine.file_copies
        measured = [way for way in _IN_KERNEL if way in ways and "read-write" in ways]
        return min(measured, key=ways.__getitem__, default="")

    def leads(self) -> Iterator[Lead]:
        advice = "If the program need not look at the bytes, let the kernel move them."
        for lead in self._ledger.leads(self.kind, _describe, advice):
            if lead.program in self._editors:
                continue
            if lead.program in self._file_copiers:
                ways, best = self._machine.file_copies, self._best_file_copy()
                ratio = format_number(ways["read-write"] / ways[best])
                figure = f" Between files, {_IN_KERNEL[best]} was {ratio}x as fast here."
                lead = replace(lead, advice=advice + figure)
            yield lead


def _describe(subject: str, tally: Tally) -> str:
    return (
        f"{amount(tally.bytes)} went {subject} through a buffer, "
        "and were unchanged wherever they were sampled"
    )
