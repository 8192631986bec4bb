"""An F_SETPIPE_SZ, madvise or vmsplice that the kernel refused."""

import errno
import fcntl
import mmap
from collections import Counter, defaultdict
from collections.abc import Iterator

from bytelab.explain.accounting.account import Accounts
from bytelab.explain.accounting.activity import Site, Watched
from bytelab.explain.detectors.base import Detector
from bytelab.explain.findings import MAX_SUBJECTS, Lead
from bytelab.explain.machine import Machine
from bytelab.explain.tracing.events import Call
from bytelab.host.sysfs import read_int
from bytelab_analysis.units import format_size

_RESIZE = "F_SETPIPE_SZ"
# Advice given for speed. Allocators and C libraries probe for other kinds, and expect refusals.
_ADVICE = {
    1: "MADV_RANDOM",
    2: "MADV_SEQUENTIAL",
    3: "MADV_WILLNEED",
    14: "MADV_HUGEPAGE",
    22: "MADV_POPULATE_READ",
    23: "MADV_POPULATE_WRITE",
    25: "MADV_COLLAPSE",
}
_ORDINARY = ("EAGAIN", "EINTR", "EPIPE", "")  # the last is a call that the kernel will restart


class FailedTuning(Detector):
    kind = "failed-tuning"

    def __init__(self, machine: Machine, accounts: Accounts) -> None:
        super().__init__(machine, accounts)
        # By program and setting: how often each pair of evidence and fix was seen.
        self._refusals: dict[tuple[str, str], Counter[tuple[str, str]]] = defaultdict(Counter)
        self._sites: dict[tuple[str, str], Site | None] = {}

    def called(self, watched: Watched) -> None:
        call = watched.call
        if call.name == "fcntl" and call.args[1] == fcntl.F_SETPIPE_SZ:
            if _error(call):
                self._note(watched, _RESIZE, _resize_fix(call))
            else:  # it asked again for less, so it knows
                self._refusals.pop((watched.process.program, _RESIZE), None)
        elif _error(call) in _ORDINARY:
            return
        elif call.name == "madvise" and call.args[2] in _ADVICE:
            self._note(watched, f"madvise({_ADVICE[call.args[2]]})", _advice_fix(call))
        elif call.name == "vmsplice":
            self._note(watched, "vmsplice", _vmsplice_fix(call))

    def _note(self, watched: Watched, setting: str, fix: str) -> None:
        key = watched.process.program, setting
        if len(self._refusals) < MAX_SUBJECTS:
            self._refusals[key][_error(watched.call), fix] += round(watched.weight)
            self._sites[key] = self._sites.get(key) or watched.site

    def leads(self) -> Iterator[Lead]:
        for (program, setting), seen in self._refusals.items():
            [((error, fix), count)] = seen.most_common(1)
            times = "once" if count == 1 else f"{count:,} times"
            evidence = f"the kernel refused {setting} with {error}, {times}."
            yield Lead(self.kind, program, evidence, None, self._sites[program, setting], fix)


def _error(call: Call) -> str:
    return errno.errorcode.get(-call.result, "")


def _resize_fix(call: Call) -> str:
    if _error(call) == "EBADF":
        return "The descriptor is not a pipe. Check it with fstat before tuning it."
    if _error(call) == "EBUSY":
        return "The pipe holds more than the new size. Set the size before writing."
    limit = read_int("/proc/sys/fs/pipe-max-size")
    if limit and call.args[2] > limit:
        return f"Ask for at most fs.pipe-max-size, {format_size(limit)} here, or raise that sysctl."
    return "This user's pipes are over their quota. Close some, or raise fs.pipe-user-pages-soft."


def _advice_fix(call: Call) -> str:
    if call.args[0] % mmap.PAGESIZE:
        return (
            "The address is not the start of a page, and malloc's seldom is. Take the memory from "
            "mmap or aligned_alloc; huge pages need it aligned to 2 MiB."
        )
    if _error(call) == "ENOMEM":
        return "Part of the range is not mapped, or memory is short. Check the address and length."
    return "This kernel, or this kind of mapping, does not offer it. Check the result and adapt."


def _vmsplice_fix(call: Call) -> str:
    causes = {
        "EBADF": "vmsplice works on pipes alone. Use write for anything else.",
        "EINVAL": "Pass at most 1,024 iovecs a call, and only the SPLICE_F flags.",
        "EFAULT": "An iovec points outside the program's memory. Check its address and length.",
    }
    return causes.get(
        _error(call), "A seccomp profile may forbid vmsplice. Allow it, or use write."
    )
