"""Bytes read and written on unchanged, where splice or copy_file_range would serve."""

import zlib
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from weakref import WeakKeyDictionary

from bytelab.explain import procfs
from bytelab.explain.activity import Process, Transfer
from bytelab.explain.detectors.base import Detector
from bytelab.explain.findings import Finding, Ledger, Tally, amount
from bytelab.explain.machine import Machine
from bytelab.explain.parser import Call
from bytelab_analysis.cliffs.model import PAGE

_FIX = (
    "If the program need not look at the bytes, let the kernel move them: copy_file_range between "
    "files, splice to or from a pipe, sendfile to a socket (std::io::copy in Rust, shutil.copyfile "
    "or os.splice in Python). In a shell, `program < file` saves `cat file | program`."
)
_ENDS = ("file", "pipe", "socket")
_PIECE = 1024
_SAMPLE = 256 << 10
_EAGER_SAMPLES = 4
_READS_PER_SAMPLE = 64  # after the eager ones


@dataclass
class _Relay:
    """One process's reads, and what became of them."""

    source: str = ""
    start: int = 0
    unsent: tuple[int, int] = (0, 0)  # the address and length of the rest of the last read
    sums: list[int] = field(default_factory=list)  # of the last read's pieces, if it was sampled
    next_sums: list[int] = field(default_factory=list)  # of the read that has yet to return
    reads: int = 0
    large_reads: int = 0
    intact: int = 0
    altered: bool = False
    unproven: Tally = field(default_factory=Tally)

    def wants_sample(self, size: int) -> bool:
        """Counts a read. The first large ones are sampled on spec, as there may be only one."""
        self.reads += 1
        self.large_reads += size >= _SAMPLE
        on_spec = size >= _SAMPLE and self.large_reads <= _EAGER_SAMPLES
        sent_on = bool(self.start) and not self.unsent[1]
        due = self.intact < _EAGER_SAMPLES or not self.reads % _READS_PER_SAMPLE
        return not self.altered and (on_spec or (sent_on and due))


class CopyThrough(Detector):
    """A program may edit its buffer in place, as tr does, so samples are compared by checksum."""

    def __init__(self, machine: Machine, await_return: Callable[[int], bool]) -> None:
        self._machine = machine
        self._await_return = await_return
        self._ledger = Ledger()
        self._relays: WeakKeyDictionary[Process, _Relay] = WeakKeyDictionary()
        self._editors: set[str] = set()

    def entered(self, call: Call, process: Process) -> None:
        if call.name in ("read", "pread64", "recvfrom") and call.args[2] >= PAGE:
            relay = self._relays.setdefault(process, _Relay())
            sampled = relay.wants_sample(call.args[2]) and self._await_return(call.tid)
            relay.next_sums = _checksums(call.tid, *call.args[1:3]) if sampled else []
        elif call.name in ("write", "pwrite64", "sendto") and (found := self._relays.get(process)):
            self._compare(call, process, found)

    def _compare(self, write: Call, process: Process, relay: _Relay) -> None:
        if relay.sums and write.args[1] == relay.start == relay.unsent[0]:
            now = _checksums(write.tid, relay.start, min(write.args[2], relay.unsent[1]))
            if now != relay.sums[: len(now)]:
                relay.altered = True
                self._editors.add(process.program)
            relay.intact += bool(now)
            relay.sums = []

    def transferred(self, transfer: Transfer) -> None:
        relay = self._relays.get(transfer.process)
        if not relay or not transfer.copied:
            return
        if transfer.descriptor.kind not in _ENDS:
            if transfer.direction == "read":  # it may have refilled the buffer
                relay.start, relay.unsent, relay.next_sums = 0, (0, 0), []
            return
        address, size = transfer.buffers[0]
        if transfer.direction == "read":
            relay.source, relay.start = transfer.descriptor.name, address
            relay.unsent = address, size
            relay.sums, relay.next_sums = relay.next_sums, []
        elif address == relay.unsent[0] and size <= relay.unsent[1]:
            relay.unsent = address + size, relay.unsent[1] - size
            relay.unproven.add(size)
            if relay.intact and not relay.altered:
                proven, relay.unproven = relay.unproven, Tally()
                subject = f"from {relay.source} to {transfer.descriptor.name}"
                loss = proven.bytes * self._machine.costs["copy"]
                self._ledger.at(transfer.process.program, subject).add(proven.bytes, loss)

    def findings(self) -> Iterator[Finding]:
        found = self._ledger.findings("copy-through", _describe, _FIX)
        return (finding for finding in found if finding.program not in self._editors)


def _checksums(tid: int, address: int, size: int) -> list[int]:
    data = procfs.memory(tid, address, min(size, _SAMPLE))
    return [zlib.crc32(data[at : at + _PIECE]) for at in range(0, len(data) - _PIECE + 1, _PIECE)]


def _describe(subject: str, tally: Tally) -> str:
    return (
        f"{amount(tally.bytes)} went {subject} through a buffer, "
        "and were unchanged wherever they were sampled"
    )
