"""Small sends that Nagle's algorithm keeps back until a delayed acknowledgement comes."""

from collections.abc import Iterator
from dataclasses import replace
from weakref import WeakKeyDictionary, WeakSet

from bytelab.explain.activity import Process, Site, Transfer
from bytelab.explain.detectors.base import Detector
from bytelab.explain.events import Stall
from bytelab.explain.findings import Lead, Ledger, Tally
from bytelab_analysis.units import format_time

_FEWEST = 2
_ADVICE = "Hand each message to the kernel in one call, or set TCP_NODELAY on the socket."


class Nagle(Detector):
    """The tracer times each stall by asking the socket for its unsent bytes."""

    def __init__(self) -> None:
        self._ledger = Ledger()
        self._last_sends: WeakKeyDictionary[Process, Site] = WeakKeyDictionary()
        self._stalled: WeakSet[Process] = WeakSet()
        self._sites: dict[str, Site] = {}  # by program

    def transferred(self, transfer: Transfer) -> None:
        sends = transfer.direction == "write" and transfer.file.path.startswith("TCP")
        if sends and transfer.watched.site:
            self._last_sends[transfer.process] = transfer.watched.site

    def ended(self, process: Process, account: object) -> None:
        if process in self._stalled and process in self._last_sends:
            self._sites[process.program] = self._last_sends[process]

    def stalled(self, process: Process, stall: Stall) -> None:
        tally = self._ledger.at(process.program, f"a TCP socket (fd {stall.fd})")
        self._stalled.add(process)
        tally.calls += 1
        tally.loss_ns += stall.ns

    def leads(self) -> Iterator[Lead]:
        for lead in self._ledger.leads("nagle", _describe, _ADVICE, least_calls=_FEWEST):
            yield replace(lead, site=self._sites.get(lead.program))


def _describe(subject: str, tally: Tally) -> str:
    return (
        f"{tally.count} small sends to {subject} stayed in the kernel for "
        f"{format_time(tally.loss_ns / tally.calls)} each, until the send before was acknowledged"
    )
