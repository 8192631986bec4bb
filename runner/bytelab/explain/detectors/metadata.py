"""Opening, closing or asking about the same files again and again."""

import os
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, field
from weakref import WeakKeyDictionary

from bytelab.explain.accounting.account import Accounts
from bytelab.explain.accounting.activity import Process, Site, Watched
from bytelab.explain.detectors.base import Detector
from bytelab.explain.findings import Lead, Tally
from bytelab.explain.machine import Machine
from bytelab.explain.tracing import syscalls
from bytelab.explain.tracing.events import shown_name

_HONEST = 3  # times that a program may well make the same call on one file
_FEWEST = 16
_FEW_PATHS = 100
_MAX_PATHS = 20_000  # of one process; the earliest is forgotten
_RECORD = 32 << 10
_WRAPPING = 4  # the most user code that goes with a call, as a multiple of its time in the kernel
_ASKING = syscalls.STATS | syscalls.OPENS | {
    *("stat", "lstat", "access", "faccessat", "faccessat2", "readlink", "readlinkat"),
    *("mkdir", "mkdirat", "statfs", "getxattr", "lgetxattr"),
}  # fmt: skip
_ADVICE = (
    "Open the file once and keep it, with its buffer; ask about a file once and keep the answer."
)
_FIXES = {
    "C": "move fopen, fclose and stat out of the loop",
    "Rust": "move File::open and fs::metadata out of the loop, and keep a BufWriter",
    "Python": "put `with open(...)` around the loop, and keep what os.stat said",
    "Go": "move os.OpenFile and os.Stat out of the loop, and keep a bufio.Writer",
    "JavaScript": "keep one fs.createWriteStream, in place of appendFileSync",
    "shell": "redirect the whole loop, `done >> file`, and not each command in it",
}


@dataclass
class _Habits:
    asked: dict[str, Counter[str]] = field(default_factory=dict)  # by path: how often, by call
    reopened: dict[int, str] = field(default_factory=dict)  # the subject, by descriptor
    positions: dict[int, int] = field(default_factory=dict)  # after an lseek, by descriptor
    remapped: tuple[int, str] = (0, "")  # the address and the subject of the last mapping
    sites: dict[str, Site] = field(default_factory=dict)  # the last known, by call
    calls: Counter[str] = field(default_factory=Counter)  # by call, unwatched ones included
    paths: Counter[str] = field(default_factory=Counter)  # the most that those can have named

    def goes_round(self, call: str) -> bool:
        """Tells whether the process makes this call on the same large set of files repeatedly.

        Among thousands of files, the watched calls seldom name any one file often enough. The
        number of calls for each path still shows the repetition.
        """
        return len(self.asked) > _FEW_PATHS and self.calls[call] > _HONEST * self.paths[call]


class Metadata(Detector):
    """What is done with a reopened file counts too: kept open, its records would share a buffer."""

    kind = "metadata"
    fixes = _FIXES

    def __init__(self, machine: Machine, accounts: Accounts) -> None:
        super().__init__(machine, accounts)
        self._habits: WeakKeyDictionary[Process, _Habits] = WeakKeyDictionary()

    def called(self, watched: Watched) -> None:
        call, program = watched.call, watched.process.program
        habits = self._habits.setdefault(watched.process, _Habits())
        stayed = call.file and habits.positions.pop(call.file.fd, None) == call.result
        if call.name == "lseek" and call.file and call.file.kind == "file":
            habits.positions[call.file.fd] = call.result
            if stayed and not habits.reopened.get(call.file.fd):
                subject = f"lseek on {call.file.name} that did not move"
                self._ledger.at(program, subject).add(watched, 0, watched.ns)
        if call.name in syscalls.REMOVALS:  # the next file of that name is another
            habits.asked.pop(call.path, None)
        elif call.path and call.name in _ASKING:
            subject = self._ask(watched, habits, call.path)
            if call.name in syscalls.OPENS and call.result >= 0:
                habits.reopened[call.result] = subject
        elif call.name in ("dup2", "dup3"):  # as a shell redirects
            habits.reopened[call.args[1]] = habits.reopened.get(call.args[0], "")
        elif call.file and watched.mapped:
            path = f"{call.file.path} at offset {call.args[5]}"
            habits.remapped = call.result, self._ask(watched, habits, path)
        elif call.name == "munmap" and call.args[0] == habits.remapped[0] and habits.remapped[1]:
            self._ledger.at(program, habits.remapped[1]).add(watched, 0, watched.ns, calls=0)
        elif call.file and (subject := habits.reopened.get(call.file.fd, "")):
            if (call.name not in syscalls.SYNCS and call.result < _RECORD) or call.name == "lseek":
                # The code between an open's follow-up calls builds and drops the file object.
                moves = call.name in syscalls.READS | syscalls.WRITES
                wrapping_ns = 0 if moves else min(watched.user_ns, _WRAPPING * watched.kernel_ns)
                loss_ns = watched.kernel_ns + wrapping_ns
                self._ledger.at(program, subject).add(watched, 0, loss_ns, calls=0)
            if call.name == "close":
                del habits.reopened[call.file.fd]
        elif call.name in syscalls.STATS and call.file and call.file.kind == "file":
            self._ask(watched, habits, call.file.path)

    def _ask(self, watched: Watched, habits: _Habits, path: str) -> str:
        """Returns the subject that the call was counted under, if it was one too many."""
        name = watched.call.name
        asked = habits.asked.setdefault(path, Counter())
        asked[name] += 1
        if watched.site:
            habits.sites[name] = watched.site
        if len(habits.asked) > _MAX_PATHS:
            del habits.asked[next(iter(habits.asked))]
        habits.calls[name] += round(watched.weight)
        if asked[name] == 1:
            habits.paths[name] += round(watched.weight)
        if asked[name] > _HONEST:
            subject = f"{name} on {shown_name(path)}"
        elif asked[name] > 1 and watched.weight > 1 and habits.goes_round(name):
            subject = f"{name} on the same set of files in {os.path.dirname(shown_name(path))}"
        else:
            return ""
        tally = self._ledger.at(watched.process.program, subject)
        tally.add(watched, 0, watched.ns)
        tally.nearby = habits.sites.get(name)
        return subject

    def leads(self) -> Iterator[Lead]:
        return self._ledger.leads(self.kind, _describe, _ADVICE, least_calls=_FEWEST)


def _describe(subject: str, tally: Tally) -> str:
    return f"{tally.count} further calls of {subject}"
