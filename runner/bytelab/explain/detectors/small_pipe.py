"""A pipe whose size makes the two ends wait for each other."""

from collections.abc import Iterator

from bytelab.explain.activity import Transfer
from bytelab.explain.detectors.base import Detector
from bytelab.explain.findings import Lead, Ledger, Tally, amount
from bytelab.explain.machine import Machine
from bytelab_analysis.units import format_size


class SmallPipe(Detector):
    """Counts the calls that move a whole pipe or more: each must wait for the other end.

    A pipe is judged at its writer, except for the command's stdin, whose writer is not traced.
    """

    def __init__(self, machine: Machine, stdin: tuple[int, int]) -> None:
        self._machine = machine
        self._stdin = stdin
        self._ledger = Ledger()

    def transferred(self, transfer: Transfer) -> None:
        size = transfer.file.pipe_size
        if transfer.direction == "read" and transfer.file.identity != self._stdin:
            return
        if size and transfer.moved >= size and (loss := self._machine.small_pipe_ns_per_byte(size)):
            subject = f"{transfer.label} that holds {format_size(size)}"
            tally = self._ledger.at(transfer.process.program, subject)
            watched = transfer.watched
            loss_ns = transfer.moved * watched.weight * loss
            if self._machine.busy:  # its figures then include every wake-up's wait for a CPU
                loss_ns = min(loss_ns, 2 * watched.kernel_ns)  # the other end pays as much
            tally.add(watched, transfer.moved, loss_ns)

    def leads(self) -> Iterator[Lead]:
        best = self._machine.best_pipe_size
        advice = (
            f"Enlarge the pipe from either end with F_SETPIPE_SZ, and check the result. "
            f"{format_size(best)} ({best} bytes) was the fastest size here."
        )
        return self._ledger.leads("small-pipe", _describe, advice)


def _describe(subject: str, tally: Tally) -> str:
    return (
        f"{tally.count} {subject} moved {amount(tally.bytes / tally.calls)} each, "
        "a whole pipe or more, so the two ends had to take turns"
    )
