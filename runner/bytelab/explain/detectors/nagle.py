"""Small sends that Nagle's algorithm keeps back until a delayed acknowledgement comes."""

from collections.abc import Iterator, Set
from dataclasses import replace
from weakref import WeakKeyDictionary, WeakSet

from bytelab.explain.accounting.account import Accounts
from bytelab.explain.accounting.activity import Process, Site, Transfer
from bytelab.explain.detectors.base import Detector
from bytelab.explain.findings import Change, Lead, Tally
from bytelab.explain.machine import Machine
from bytelab.explain.tracing.events import Stall
from bytelab_analysis.units import format_time

_FEWEST = 2
_ADVICE = "Hand each message to the kernel in one call, or set TCP_NODELAY on the socket."
_LIMITS = {
    "unasked": "nagle could not be looked for: that needs pidfd_getfd, which this kernel lacks or "
    "this container forbids.",
}
_FIXES = {
    "C": "writev, or setsockopt(fd, IPPROTO_TCP, TCP_NODELAY, &one, sizeof one)",
    "Rust": "a BufWriter flushed once a message, or stream.set_nodelay(true)",
    "Python": "sendall(head + body), or setsockopt(IPPROTO_TCP, TCP_NODELAY, 1)",
    "Go": "net.Buffers, or conn.SetNoDelay(true)",
    "JavaScript": "socket.setNoDelay(true)",
}


class Nagle(Detector):
    """The tracer times each stall by asking the socket for its unsent bytes."""

    kind = "nagle"
    fixes = _FIXES
    delays_other_stages = True
    limits = _LIMITS

    def __init__(self, machine: Machine, accounts: Accounts) -> None:
        super().__init__(machine, accounts)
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
        for lead in self._ledger.leads(self.kind, _describe, _ADVICE, least_calls=_FEWEST):
            yield replace(lead, site=self._sites.get(lead.program))

    def change(self, met: Set[str]) -> Change | str:
        return Change("TCP_NODELAY", {"BYTELAB_FIX_NODELAY": "1"})


def _describe(subject: str, tally: Tally) -> str:
    return (
        f"{tally.count} small sends to {subject} stayed in the kernel for "
        f"{format_time(tally.loss_ns / tally.calls)} each, until the send before was acknowledged"
    )
