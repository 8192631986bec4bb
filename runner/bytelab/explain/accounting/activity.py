"""What detectors are told: processes, their watched calls, and the bytes that those moved."""

import mmap
import os
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Literal

from bytelab.explain.tracing import syscalls
from bytelab.explain.tracing.events import Call, File, Mapping, Stack

Direction = Literal["read", "write"]
Share = tuple[str, str]  # user, kernel or waiting; and which call, or what for

_MAX_SHARES = 400
_MAX_SPOTS = 2000


@dataclass(frozen=True)
class Site:
    """Enough to name a place in a program after it has ended."""

    executable: str
    mappings: list[Mapping]
    stack: Stack


@dataclass
class Spot:
    """An instruction at which user code was sampled."""

    code: str
    samples: int = 0
    site: Site | None = None


class Times(Counter[Share]):
    """The nanoseconds of each share. Beyond a bound, further files are lumped together."""

    def add(self, part: str, what: str, ns: float) -> None:
        crowded = part == "kernel" and len(self) >= _MAX_SHARES and (part, what) not in self
        self[part, what.split()[0] + " on further files" if crowded else what] += round(ns)

    def of(self, part: str, *whats: str) -> int:
        return sum(ns for (p, w), ns in self.items() if p == part and (not whats or w in whats))

    @property
    def cpu_ns(self) -> int:
        return self.of("user") + self.of("kernel")

    @property
    def own_ns(self) -> int:
        """What it would take with a CPU to itself, if no other thread kept it waiting."""
        return self.cpu_ns + self.of("waiting", *syscalls.OWN_WAITS)


@dataclass(eq=False)
class Process:
    """One program image. Detectors key weak dictionaries on it, so their state ends with it."""

    pid: int
    parent: int
    program: str
    executable: str
    began_ns: int  # on a clock that stands still while the tracer holds the command up
    launcher: str = ""  # the parent's program
    forked: bool = False  # it is still a copy of its parent
    mappings: list[Mapping] = field(default_factory=list)
    times: Times = field(default_factory=Times)  # of ended threads; see `Process.absorb`
    idle_waits: Times = field(default_factory=Times)
    longest_thread_ns: int = 0
    busiest_thread_ns: int = 0
    stalled_ns: int = 0  # behind delayed acknowledgements, whose timers tracing does not slow
    threads: int = 0
    living: int = 0
    calls: float = 0
    faults: int = 0  # outside the reads that were seen to take them
    system_ns: int = 0  # by the kernel's ticks
    moved: Counter[Direction] = field(default_factory=Counter)
    mapped: int = 0  # bytes of files
    streams: set[tuple[int, int]] = field(default_factory=set)  # its pipes and sockets
    spots: dict[int, Spot] = field(default_factory=dict)

    def absorb(self, times: Times, moved_bytes: bool) -> None:
        """Adds an ended thread. The waits of one that moved no bytes say little of the process."""
        queued_ns = times["waiting", "cpu"]
        self.longest_thread_ns = max(self.longest_thread_ns, times.own_ns * moved_bytes)
        self.busiest_thread_ns = max(self.busiest_thread_ns, times.cpu_ns + queued_ns)
        for (part, what), ns in times.items():
            idle = part == "waiting" and what != "cpu" and not moved_bytes
            (self.idle_waits if idle else self.times).add(part, what, ns)

    def spot(self, ip: int, code: str) -> Spot:
        """Beyond a bound, further instructions are lumped together at address 0."""
        if ip not in self.spots and len(self.spots) >= _MAX_SPOTS:
            ip, code = 0, ""
        return self.spots.setdefault(ip, Spot(code))


@dataclass(eq=False, slots=True)
class Watched:
    """A watched call, which also stands for those like it that were made unwatched."""

    process: Process
    call: Call
    site: Site | None
    after_gap: bool  # unwatched calls came just before it
    kernel_ns: float  # this and the next two cover all the calls that it stands for
    wait_ns: float
    weight: float = 1
    user_ns: float = 0  # in the code that led up to those calls
    sampled_ns: float = 0  # the part of `kernel_ns` that was spent unwatched

    @property
    def ns(self) -> float:
        return self.kernel_ns + self.wait_ns

    @property
    def mapped(self) -> int:
        """The bytes of a file that it mapped. The loader marks libraries with MAP_DENYWRITE."""
        call = self.call
        if call.name != "mmap" or not call.file or call.args[3] & mmap.MAP_DENYWRITE:
            return 0
        return min(call.args[1], call.file.size) if call.result > 0 else 0

    def transfers(self) -> Iterator["Transfer"]:
        """A splice is two: a read and a write."""
        call = self.call
        if call.result <= 0 or not call.file:
            return
        if call.name in syscalls.SPLICES and call.other:
            ends = (call.other, call.file) if call.name == "sendfile" else (call.file, call.other)
            asked = call.args[3 if call.name == "sendfile" else 4]
            yield Transfer(self, "read", ends[0], asked, [])
            yield Transfer(self, "write", ends[1], asked, [])
        elif call.name in syscalls.READS | syscalls.WRITES:
            # vmsplice goes either way
            reads = call.name in syscalls.READS or call.file.flags & os.O_ACCMODE == os.O_RDONLY
            buffers = _first_bytes(call.parts, call.result)
            yield Transfer(self, "read" if reads else "write", call.file, call.asked, buffers)


@dataclass(slots=True)
class Transfer:
    """Bytes through one descriptor."""

    watched: Watched
    direction: Direction
    file: File
    asked: int
    buffers: list[tuple[int, int]]  # the address and length of each part that moved

    @property
    def process(self) -> Process:
        return self.watched.process

    @property
    def moved(self) -> int:
        return self.watched.call.result

    @property
    def copied(self) -> bool:
        """Whether the kernel copied the bytes to or from the program's memory."""
        return bool(self.buffers) and self.watched.call.name != "vmsplice"

    @property
    def offset(self) -> int | None:
        """The position that a pread or pwrite named."""
        call = self.watched.call
        return call.args[3] if call.name in syscalls.POSITIONED and call.args[3] >= 0 else None

    @property
    def position(self) -> int:
        """This is where in a file the transfer began."""
        if self.direction == "write" and self.file.flags & os.O_APPEND:
            return self.file.size
        return self.file.position if self.offset is None else self.offset

    @property
    def label(self) -> str:
        verb = "reads from" if self.direction == "read" else "writes to"
        return f"{verb} {self.file.name}"


def _first_bytes(buffers: list[tuple[int, int]], count: int) -> list[tuple[int, int]]:
    taken = []
    for address, size in buffers:
        if part := min(size, count):
            taken.append((address, part))
        count -= part
    return taken
