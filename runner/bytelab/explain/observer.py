"""Follows threads and descriptors through a trace, and tells the detectors what happened."""

import os
from collections.abc import Iterator, Sequence

from bytelab.explain import procfs
from bytelab.explain.activity import Direction, Process, Transfer
from bytelab.explain.detectors.base import Detector
from bytelab.explain.parser import Call, Gone

_VECTORED = ("readv", "writev", "vmsplice")
_BUFFERED: dict[str, Direction] = {
    **dict.fromkeys(("read", "pread64", "readv", "recvfrom"), "read"),
    **dict.fromkeys(("write", "pwrite64", "writev", "sendto", "vmsplice"), "write"),
}
# The places among the arguments of the source, the destination and the length.
_IN_KERNEL = {"splice": (0, 2, 4), "copy_file_range": (0, 2, 4), "sendfile": (1, 0, 3)}
_CALLS_PER_CLOCK_READ = 256


class Observer:
    def __init__(self, detectors: Sequence[Detector]) -> None:
        self.calls = 0
        self.programs = 0
        self.moved: dict[Direction, int] = {"read": 0, "write": 0}
        self.unseen_bytes = 0  # moved through descriptors that /proc would not show
        self._detectors = detectors
        self._pids: dict[int, int] = {}  # by thread
        self._processes: dict[int, Process] = {}
        self._iovecs: dict[int, list[tuple[int, int]]] = {}  # of each thread's call in progress
        self._user_ns: dict[int, int] = {}
        self._ended_user_ns = 0

    @property
    def user_ns(self) -> int:
        """CPU time outside the kernel, of all processes together."""
        return self._ended_user_ns + sum(self._user_ns.values())

    def see(self, event: Call | Gone) -> None:
        if isinstance(event, Gone):
            self._forget(event.tid)
        elif not event.tid:  # the wrapper, or a thread that strace never named
            self.unseen_bytes += event.value if self.programs and event.name in _BUFFERED else 0
        elif event.returned:
            self._returned(event, self._process(event.tid))
        else:
            self._entered(event, self._process(event.tid))

    def _process(self, tid: int) -> Process:
        if tid not in self._pids:
            self._pids[tid] = procfs.process_of(tid)
        pid = self._pids[tid]
        if pid not in self._processes:
            self._processes[pid] = Process(pid, procfs.program(pid))
        return self._processes[pid]

    def _forget(self, tid: int) -> None:
        for table in (self._pids, self._processes, self._iovecs):
            table.pop(tid, None)
        self._ended_user_ns += self._user_ns.pop(tid, 0)

    def _entered(self, call: Call, process: Process) -> None:
        self.calls += 1
        process.calls += 1
        due = call.name == "exit_group" or not process.calls % _CALLS_PER_CLOCK_READ
        if due and (spent := procfs.user_ns(process.pid)):
            self._user_ns[process.pid] = spent
        if call.name in _VECTORED:
            self._iovecs[call.tid] = procfs.iovecs(call.tid, *call.args[1:3])
        elif call.name == "close":  # by its return, another thread may have reused the number
            process.descriptors.pop(call.args[0], None)
        for detector in self._detectors:
            detector.entered(call, process)

    def _returned(self, call: Call, process: Process) -> None:
        if call.value and (call.name in _BUFFERED or call.name in _IN_KERNEL):
            for transfer in self._transfers(call, process):
                self.moved[transfer.direction] += transfer.moved
                for detector in self._detectors:
                    detector.transferred(transfer)
            return
        for detector in self._detectors:
            detector.returned(call, process)
        if call.name in ("dup2", "dup3"):
            process.descriptors.pop(call.args[1], None)
        elif call.name == "close_range":
            process.descriptors.clear()
        elif call.name in ("execve", "execveat") and not call.error:
            self.programs += 1
            del self._processes[process.pid]

    def _transfers(self, call: Call, process: Process) -> Iterator[Transfer]:
        ends: list[tuple[int, Direction]]
        buffers: list[tuple[int, int]] = []
        if call.name in _IN_KERNEL:
            source, destination, asked = (call.args[place] for place in _IN_KERNEL[call.name])
            ends = [(source, "read"), (destination, "write")]
        else:
            ends = [(call.args[0], _BUFFERED[call.name])]
            vectored = call.name in _VECTORED
            offered = self._iovecs.pop(call.tid, []) if vectored else [(call.args[1], call.args[2])]
            asked, buffers = sum(size for _, size in offered), _first_bytes(offered, call.value)
        for fd, direction in ends:
            descriptor = process.descriptor(call.tid, fd)
            if not descriptor or not asked:
                self.unseen_bytes += call.value
                continue
            if descriptor.access == os.O_RDONLY:  # vmsplice goes either way
                direction = "read"
            yield Transfer(process, call, direction, descriptor, asked, call.value, buffers)


def _first_bytes(buffers: list[tuple[int, int]], count: int) -> list[tuple[int, int]]:
    taken = []
    for address, size in buffers:
        if part := min(size, count):
            taken.append((address, part))
        count -= part
    return taken
