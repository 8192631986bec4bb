"""Naps and polling between transfers."""

import errno
from collections.abc import Iterator, Set
from dataclasses import dataclass, field, replace
from weakref import WeakKeyDictionary

from bytelab.explain.accounting.account import Accounts
from bytelab.explain.accounting.activity import Process, Transfer, Watched
from bytelab.explain.detectors.base import Detector
from bytelab.explain.findings import Change, Lead, Tally
from bytelab.explain.machine import Machine
from bytelab.explain.tracing import syscalls
from bytelab_analysis.units import format_time

_FEWEST = 2
_LEAST_NAP_NS = 20_000  # timers have 50 µs of slack, so anything shorter did not sleep
_GOES_ON = -516  # ERESTART_RESTARTBLOCK: a stop split the nap, and the kernel resumes it
_SPINNING = 6  # tries in a row that find nothing, and do not wait
_ADVICE = (
    "Wait for the event and not for the clock: a blocking read or poll without a timeout returns "
    "as soon as there is something to do. If the pauses are meant, ignore this."
)
_FIXES = {
    "C": "drop the sleep and O_NONBLOCK, or call poll(fds, n, -1)",
    "Rust": "drop thread::sleep, and block in read or Receiver::recv",
    "Python": "drop time.sleep, and block in read, select.select or Queue.get",
    "Go": "drop time.Sleep, and block in Read or on a channel",
    "JavaScript": "act on the stream's events, in place of setTimeout",
    "shell": "drop sleep, and block in read, wait or tail -f",
}


@dataclass
class _Pauses:
    """One thread's pauses since its last transfer. A thread that moves no bytes delays none."""

    naps: dict[str, Tally] = field(default_factory=dict)
    empty_tries: int = 0


class Sleeping(Detector):
    kind = "sleeping"
    fixes = _FIXES
    delays_other_stages = True

    def __init__(self, machine: Machine, accounts: Accounts) -> None:
        super().__init__(machine, accounts)
        self._pauses: WeakKeyDictionary[Process, dict[int, _Pauses]] = WeakKeyDictionary()

    def called(self, watched: Watched) -> None:
        call, process = watched.call, watched.process
        pauses = self._pauses.setdefault(process, {}).setdefault(call.tid, _Pauses())
        timed_out = syscalls.timed_out(call.name, call.result)
        slept = watched.wait_ns >= _LEAST_NAP_NS * watched.weight
        if timed_out and process.program == "sleep" and process.launcher:  # a script's nap
            tally = self._ledger.at(process.launcher, "naps in the program sleep")
            tally.add(watched, 0, watched.ns)
            tally.site = None  # a place within sleep says nothing of the script
        elif timed_out and (slept or call.name in syscalls.SLEEPS):
            ended = call.result != _GOES_ON
            pauses.naps.setdefault(call.name, Tally()).add(watched, 0, watched.ns, calls=ended)
        elif call.name == "sched_yield":
            pauses.naps.setdefault(call.name, Tally()).add(watched, 0, watched.kernel_ns)
        elif timed_out or call.result == -errno.EAGAIN:
            pauses.empty_tries += 1
            if pauses.empty_tries >= _SPINNING:
                subject = f"tries of {syscalls.describe(call.name, call.file)} that found nothing"
                self._ledger.at(process.program, subject).add(watched, 0, watched.kernel_ns)
        elif call.name in pauses.naps and call.result >= 0 and watched.wait_ns:
            pauses.naps.pop(call.name, None)  # the event woke it, so the timeouts delayed nothing
        elif call.name == "exit":
            del self._pauses[process][call.tid]

    def transferred(self, transfer: Transfer) -> None:
        if transfer.file.kind == "other":
            return
        pauses = self._pauses[transfer.process].pop(transfer.watched.call.tid, _Pauses())
        for name, naps in pauses.naps.items():
            tally = self._ledger.at(transfer.process.program, f"naps in {name} between transfers")
            tally.calls += naps.calls
            tally.sampled |= naps.sampled
            tally.loss_ns += naps.loss_ns
            tally.site = naps.site or tally.site
            tally.nearby = transfer.watched.site or tally.nearby

    def leads(self) -> Iterator[Lead]:
        """Without its naps, a program would still wait for the work that goes on beside them."""
        for lead in self._ledger.leads(self.kind, _describe, _ADVICE, least_calls=_FEWEST):
            wall_ns = sum(account.wall_ns for account in self._accounts.of(lead.program))
            worst = lead.evidence.partition(";")[0]
            spins = "found nothing" in worst or "sched_yield" in worst
            beside = self._accounts.beside(lead.program)
            busy = [a for a in beside if not (spins and a.program == lead.program)]
            busy_ns = max([sum(a.cpu_ns for a in busy), *(a.busy_ns for a in busy)])
            if "futex" in worst:  # a timed wait for threads that are at work is no nap
                busy_ns = sum(a.cpu_ns + a.queued_ns for a in busy)
            yield replace(lead, loss_ns=max(0, min(lead.loss_ns or 0, wall_ns - busy_ns)))

    def change(self, met: Set[str]) -> Change | str:
        return "the pauses may be meant, and skipping them would change what the program does"


def _describe(subject: str, tally: Tally) -> str:
    return (
        f"{tally.count} {subject}, of {format_time(tally.loss_ns / (tally.calls or 1))} on average"
    )
