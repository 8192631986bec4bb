"""Many small calls where few large ones would do."""

import os
from collections.abc import Iterator, Set
from dataclasses import replace
from weakref import WeakKeyDictionary

from bytelab.explain.accounting.account import Accounts
from bytelab.explain.accounting.activity import Direction, Process, Transfer, Watched
from bytelab.explain.detectors.base import Detector
from bytelab.explain.findings import Change, Lead, Tally, amount
from bytelab.explain.machine import Machine
from bytelab.explain.tracing import syscalls
from bytelab_analysis.units import format_size, format_time

_STDIO_BUFFER = 64 << 10
_BULK = 128 << 10  # the size of call that the loss is reckoned against
_JOINED = 4  # calls are small if at least this many more would fit in one of that size
_WAKING = 4  # a call that may wake the other end counts as dear at this many times the size
_SOCKETS = {"TCP": "tcp", "TCPv6": "tcp", "UNIX-STREAM": "unix", "UNIX": "unix"}

_Last = tuple[Direction, int, int | None]  # with the inode, and where a file's next call would be
_FIXES = {
    "C": "use fread and fwrite after setvbuf(f, NULL, _IOFBF, 1 << 16), or a larger buffer",
    "Rust": "use a BufReader or a BufWriter, around stdout too: println! flushes each line",
    "Python": "open(..., buffering=1 << 16), read in larger pieces, and drop -u and flush=True",
    "Go": "wrap it in bufio.NewReaderSize or bufio.NewWriterSize(w, 1<<16)",
    "JavaScript": "join the pieces before writing, or cork() the stream",
    "shell": "`read` makes a call a byte, and `echo` one a line; let awk or sed do the loop",
    "dd": "give bs=128K",
}


class SmallIo(Detector):
    """Counts a call only if it could have joined the one before: no seek or reply in between."""

    kind = "small-io"
    fixes = _FIXES

    def __init__(self, machine: Machine, accounts: Accounts) -> None:
        super().__init__(machine, accounts)
        self._joinable: WeakKeyDictionary[Process, dict[int, _Last]] = WeakKeyDictionary()
        self._sockets: dict[str, str] = {}  # by program, the way that it sends

    def called(self, watched: Watched) -> None:
        joinable, call = self._joinable.setdefault(watched.process, {}), watched.call
        if call.name == "close" or call.name in syscalls.SYNCS:
            joinable.pop(call.args[0], None)
        elif call.name in ("dup2", "dup3"):
            joinable.pop(call.args[1], None)

    def transferred(self, transfer: Transfer) -> None:
        file, joinable = transfer.file, self._joinable[transfer.process]
        before = joinable.pop(file.fd, None)
        # A read that got less than it asked for took all there was.
        small = transfer.moved == transfer.asked < _BULK // _JOINED
        datagrams = file.kind == "socket" and file.path not in _SOCKETS
        if not small or datagrams or file.kind == "other" or file.flags & os.O_DSYNC:
            return
        position = transfer.position if file.kind == "file" else None
        following = None if position is None else position + transfer.moved
        joinable[file.fd] = transfer.direction, file.inode, following
        if (
            before
            and before[:2] == (transfer.direction, file.inode)
            and before[2] in (None, position)
        ):
            tally = self._ledger.at(transfer.process.program, transfer.label)
            calls_left = (tally.bytes + transfer.moved) // _BULK - tally.bytes // _BULK
            saved = transfer.watched.weight * (1 - calls_left)
            tally.add(transfer.watched, transfer.moved, self._loss_ns(transfer, saved))

    def _loss_ns(self, transfer: Transfer, calls_saved: float) -> float:
        """The loss is the calls' cost here, or more if samples show that the program paid more."""
        machine, file, watched = self._machine, transfer.file, transfer.watched
        call_ns = machine.call_ns(file.kind, transfer.direction)
        via = _SOCKETS[file.path] if file.kind == "socket" else file.kind
        if file.kind == "socket" and transfer.direction == "write" and via in machine.streams:
            self._sockets[transfer.process.program] = via
            if not watched.sampled_ns:
                call_ns = max(call_ns, machine.message_ns(via, transfer.moved))
        wakes = file.kind in ("pipe", "socket")
        if call_ns * (_WAKING if wakes else 1) < transfer.moved * machine.costs["copy"]:
            call_ns = 0  # the bytes cost more than the call, so only samples can show a loss
        if (file.kind, transfer.direction) == ("file", "write"):
            via = "read-write"
        bulk_ns = transfer.moved * watched.weight * machine.bulk_ns_per_byte(via)
        # /dev/urandom's time goes to making the bytes, whatever the size of the calls.
        sampled_ns = 0 if "random" in file.path and file.kind == "device" else watched.sampled_ns
        direct_ns = watched.wait_ns if file.kind == "file" and file.flags & os.O_DIRECT else 0
        return max(calls_saved * call_ns, sampled_ns + direct_ns - bulk_ns)

    def leads(self) -> Iterator[Lead]:
        advice = "Move 64 KiB or more a call, and flush only where someone waits."
        for lead in self._ledger.leads(self.kind, _describe, advice):
            if via := self._sockets.get(lead.program):
                cost = format_time(self._machine.message_ns(via, 1))
                figure = f" A small message over a {via} socket cost {cost} here."
                lead = replace(lead, advice=advice + figure)
            yield lead

    def change(self, met: Set[str]) -> Change | str:
        if "sync" in met:
            return (
                "the program syncs, and a buffer would keep back bytes that it takes to be stored"
            )
        env = {"BYTELAB_FIX_STDIO": str(_STDIO_BUFFER), "PYTHONUNBUFFERED": ""}
        return Change(f"stdio with full buffers of {format_size(_STDIO_BUFFER)}", env)


def _describe(subject: str, tally: Tally) -> str:
    size = amount(tally.bytes / tally.calls)
    return f"{tally.count} consecutive {subject}, of {size} on average"
