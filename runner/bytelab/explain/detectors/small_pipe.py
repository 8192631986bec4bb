"""A pipe whose size makes the two ends wait for each other."""

from collections.abc import Iterator, Set

from bytelab.explain.accounting.activity import Transfer
from bytelab.explain.detectors.base import Detector
from bytelab.explain.findings import Change, Lead, Tally, amount
from bytelab_analysis.units import format_size

_FIXES = {
    "C": "fcntl(fd, F_SETPIPE_SZ, size)",
    "Rust": "libc::fcntl(fd, libc::F_SETPIPE_SZ, size)",
    "Python": "fcntl.fcntl(fd, fcntl.F_SETPIPE_SZ, size), or Popen(..., pipesize=size)",
    "Go": "unix.FcntlInt(f.Fd(), unix.F_SETPIPE_SZ, size)",
}


class SmallPipe(Detector):
    """Counts the calls that move a whole pipe or more: each must wait for the other end.

    A pipe is judged at its writer, except for the command's stdin, whose writer is not traced.
    """

    kind = "small-pipe"
    fixes = _FIXES

    def transferred(self, transfer: Transfer) -> None:
        size = transfer.file.pipe_size
        if transfer.direction == "read" and transfer.file.identity != self._accounts.stdin:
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
        return self._ledger.leads(self.kind, _describe, advice)

    def change(self, met: Set[str]) -> Change | str:
        size = self._machine.best_pipe_size
        return Change(f"pipes of {format_size(size)}", {"BYTELAB_FIX_PIPE_SIZE": str(size)})


def _describe(subject: str, tally: Tally) -> str:
    return (
        f"{tally.count} {subject} moved {amount(tally.bytes / tally.calls)} each, "
        "a whole pipe or more, so the two ends had to take turns"
    )
