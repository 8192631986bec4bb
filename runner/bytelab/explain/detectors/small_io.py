"""Many small calls where few large ones would do."""

from collections.abc import Iterator
from weakref import WeakKeyDictionary

from bytelab.explain.activity import Direction, Process, Transfer
from bytelab.explain.detectors.base import Detector
from bytelab.explain.findings import Finding, Ledger, Tally, amount
from bytelab.explain.machine import Machine
from bytelab.explain.parser import Call
from bytelab.explain.procfs import Descriptor
from bytelab_analysis.cliffs.model import PAGE

_FIX = (
    "Move 64 KiB or more a call: fread and fwrite after setvbuf in C, BufReader and BufWriter in "
    "Rust, open(..., buffering=65536) in Python, bs=128K for dd. Flush only where someone waits."
)
_SEEK_CUR = 1


class SmallIo(Detector):
    """Counts a call only if it could have joined the one before: no seek or reply in between."""

    def __init__(self, machine: Machine) -> None:
        self._machine = machine
        self._ledger = Ledger()
        self._joinable: WeakKeyDictionary[Descriptor, tuple[Direction, int | None]]
        self._joinable = WeakKeyDictionary()

    def transferred(self, transfer: Transfer) -> None:
        descriptor, offset = transfer.descriptor, transfer.offset
        before = self._joinable.pop(descriptor, None)
        # A read that got less than it asked for took all there was.
        if descriptor.kind == "other" or not transfer.moved == transfer.asked < PAGE:
            return
        following = None if offset is None else offset + transfer.moved
        self._joinable[descriptor] = transfer.direction, following
        if before == (transfer.direction, offset):
            loss = self._machine.call_ns(descriptor.kind, transfer.direction)
            self._ledger.at(transfer.process.program, transfer.label).add(transfer.moved, loss)

    def returned(self, call: Call, process: Process) -> None:
        seeks = call.name == "lseek" and call.args[1:3] != (0, _SEEK_CUR)
        if seeks and (descriptor := process.descriptors.get(call.args[0])):
            self._joinable.pop(descriptor, None)

    def findings(self) -> Iterator[Finding]:
        return self._ledger.findings("small-io", _describe, _FIX)


def _describe(subject: str, tally: Tally) -> str:
    return (
        f"{tally.calls:,} consecutive {subject}, of {amount(tally.bytes / tally.calls)} on average"
    )
