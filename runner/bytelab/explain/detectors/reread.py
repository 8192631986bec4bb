"""The same bytes of a file, fetched again and again."""

import re
from collections.abc import Iterator
from dataclasses import dataclass, field
from weakref import WeakKeyDictionary

from bytelab.explain.accounting.account import Accounts
from bytelab.explain.accounting.activity import Process, Transfer, Watched
from bytelab.explain.detectors.base import Detector
from bytelab.explain.detectors.ranges import Ranges
from bytelab.explain.findings import Lead, Tally, amount
from bytelab.explain.machine import Machine
from bytelab.explain.tracing.events import File

_MAX_FILES = 256  # of one process, or of all; the one that was read longest ago is forgotten
_PASSES = 2  # reading a file twice is how many honest programs work
_FEWEST = 4
_DATA = 64 << 10  # smaller files may be settings, which every new process has to read
_LIBRARY = re.compile(r"\.(so[.\d]*|pyc)$")
_ADVICE = (
    "Keep what was read. A seek drops a reader's buffer even when it lands inside it, so seek only "
    "when the position changes, or read or map the file once."
)
_FIXES = {
    "C": "skip the fseek or lseek when already there, pread only the record, or mmap",
    "Rust": "BufReader::seek_relative keeps the buffer, where seek drops it",
    "Python": "read the file once and slice it, or use mmap.mmap",
    "Go": "Discard on the bufio.Reader in place of Seek and Reset, or ReadAt the record",
    "shell": "read it once into a variable, before the loop",
}


@dataclass
class _Reading:
    """What has been read of one file. Bytes that are written to it count as unread again."""

    changed_ns: int
    seen: Ranges = field(default_factory=Ranges)
    bytes: float = 0
    again: float = 0
    seek_ns: float = 0  # since its last read


_Readings = dict[tuple[str, int, int], _Reading]  # by program, device and inode


class Reread(Detector):
    """Bytes are read again if a watched read had them before, or once the total passes the size."""

    kind = "reread"
    fixes = _FIXES

    def __init__(self, machine: Machine, accounts: Accounts) -> None:
        super().__init__(machine, accounts)
        self._own: WeakKeyDictionary[Process, _Readings] = WeakKeyDictionary()
        self._shared: _Readings = {}

    def _readings(self, process: Process, file: File) -> _Readings:
        """A script that runs grep on one file again and again rereads it, though no grep does."""
        is_data = file.size >= _DATA and not _LIBRARY.search(file.path)
        return self._shared if is_data else self._own.setdefault(process, {})

    def called(self, watched: Watched) -> None:
        file = watched.call.file
        if watched.call.name == "lseek" and file:
            key = watched.process.program, *file.identity
            if reading := self._readings(watched.process, file).get(key):
                reading.seek_ns += watched.ns

    def transferred(self, transfer: Transfer) -> None:
        file, watched = transfer.file, transfer.watched
        if file.kind != "file" or not transfer.copied:
            return
        files, key = (
            self._readings(transfer.process, file),
            (transfer.process.program, *file.identity),
        )
        reading = files.pop(key, None)
        if transfer.direction == "write":
            if reading:
                reading.seen.remove(transfer.position, transfer.moved)
                reading.bytes = max(reading.again, reading.bytes - transfer.moved * watched.weight)
                reading.changed_ns = 0
                files[key] = reading
            return
        if not reading or reading.changed_ns not in (0, file.changed_ns):
            reading = _Reading(file.changed_ns)
        reading.changed_ns = file.changed_ns
        files[key] = reading
        if len(files) > _MAX_FILES:
            del files[next(iter(files))]

        again = reading.seen.remove(transfer.position, transfer.moved)
        reading.seen.add(transfer.position, transfer.moved)
        if file.size and reading.bytes > _PASSES * file.size:
            again = transfer.moved
        reading.bytes += transfer.moved * watched.weight
        reading.again += again * watched.weight
        seek_ns, reading.seek_ns = reading.seek_ns, 0
        if again and reading.bytes > _PASSES * (reading.bytes - reading.again):
            least_ns = self._machine.costs["file-read"] * watched.weight
            loss_ns = (max(watched.ns, least_ns) + seek_ns) * again / transfer.moved
            subject = f"{transfer.label}, which holds {amount(file.size)},"
            self._ledger.at(transfer.process.program, subject).add(watched, again, loss_ns)

    def leads(self) -> Iterator[Lead]:
        return self._ledger.leads(self.kind, _describe, _ADVICE, least_calls=_FEWEST)


def _describe(subject: str, tally: Tally) -> str:
    return f"{tally.count} {subject} fetched {amount(tally.bytes)} that had been read before"
