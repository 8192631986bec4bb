"""Waiting for storage record by record."""

import os
from collections.abc import Iterator, Set
from dataclasses import replace

from bytelab.explain.accounting.account import Accounts
from bytelab.explain.accounting.activity import Watched
from bytelab.explain.detectors.base import Detector
from bytelab.explain.findings import Change, Lead, Tally, amount
from bytelab.explain.machine import Machine
from bytelab.explain.tracing import syscalls

_BATCH = 1 << 20  # with this much a sync, the time goes to the bytes and no longer to the waiting
_RECORD = 16 << 10
_FEWEST = 6  # one transaction of a database takes four or five
_SEVERAL = 12  # from which syncs of single records are a habit, however fast the storage
_MANY = 32  # the same for syncs of larger batches
_DEAR_NS = 50_000_000  # from which fewer syncs are worth joining too
_MS_SYNC = 4
_RWF_SYNCS = 0x2 | 0x4
_SYNC_FILE_RANGE_WAITS = 0x1 | 0x4
_ADVICE = (
    "Sync once for a batch of records, and acknowledge them all after it (group commit). Nothing "
    "of a batch is durable until then, so choose its size by what the program may lose."
)
_FIXES = {
    "C": "write the batch, then call fdatasync once; open without O_SYNC and O_DSYNC",
    "Rust": "write the batch through a BufWriter, then flush and call sync_data once",
    "Python": "write the batch, then flush and call os.fsync once; commit once for many rows",
    "Go": "write the batch through a bufio.Writer, then Flush and call Sync once",
    "JavaScript": "write the batch, then call fs.fsync once",
    "shell": "run sync once after the loop",
    "dd": "give conv=fsync in place of oflag=sync or oflag=dsync",
}


class FrequentSync(Detector):
    kind = "frequent-sync"
    fixes = _FIXES

    def __init__(self, machine: Machine, accounts: Accounts) -> None:
        super().__init__(machine, accounts)
        self._syncs: dict[str, Tally] = {}  # by program, with the bytes that it wrote to files

    def called(self, watched: Watched) -> None:
        call, program = watched.call, watched.process.program
        writes = call.name in syscalls.WRITES and call.file and call.file.kind == "file"
        means = _means(watched) if call.result >= 0 else ""
        if writes or means:
            moved = max(call.result, 0) if writes else 0
            self._syncs.setdefault(program, Tally()).add(watched, moved, calls=bool(means))
        if means:
            self._ledger.at(program, means).add(watched, 0, watched.ns)

    def leads(self) -> Iterator[Lead]:
        for lead in self._ledger.leads(self.kind, _describe, _ADVICE, least_calls=_FEWEST):
            syncs = self._syncs[lead.program]
            each = syncs.bytes / syncs.calls
            loss_ns = (lead.loss_ns or 0) * (1 - max(each / _BATCH, 1 / syncs.calls))
            habit = syncs.calls >= (_SEVERAL if each < _RECORD else _MANY)
            if loss_ns >= _DEAR_NS or (habit and each < _BATCH):
                written = f" It wrote {amount(each)} for each, on average." if each else ""
                yield replace(lead, evidence=lead.evidence + written, loss_ns=round(loss_ns))

    def change(self, met: Set[str]) -> Change | str:
        return "dropping or joining syncs would weaken what the program promises to keep"


def _means(watched: Watched) -> str:
    """Says how the call waited for storage, or nothing if it did not."""
    call, file = watched.call, watched.call.file
    if call.name == "msync" and not call.args[2] & _MS_SYNC:
        return ""
    if call.name == "sync_file_range" and not call.args[3] & _SYNC_FILE_RANGE_WAITS:
        return ""
    if call.name in syscalls.SYNCS:
        return f"calls of {call.name}" + (f" on {file.name}" if file else "")
    if call.name not in syscalls.WRITES or not file or file.kind != "file":
        return ""
    if file.flags & os.O_DSYNC:  # O_SYNC includes it
        flag = "O_SYNC" if file.flags & os.O_SYNC == os.O_SYNC else "O_DSYNC"
        return f"writes to {file.name}, which is open with {flag},"
    if call.name == "pwritev2" and call.args[5] & _RWF_SYNCS:
        return f"writes to {file.name} with RWF_SYNC or RWF_DSYNC"
    return ""


def _describe(subject: str, tally: Tally) -> str:
    return f"{tally.count} {subject} waited for storage"
