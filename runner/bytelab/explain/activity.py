"""What detectors are told: processes, and the bytes that their calls moved."""

from dataclasses import dataclass, field
from typing import Literal

from bytelab.explain import procfs
from bytelab.explain.parser import Call
from bytelab.explain.procfs import Descriptor

Direction = Literal["read", "write"]


@dataclass(eq=False)
class Process:
    """One program image. Detectors key weak dictionaries on it, so their state ends with it."""

    pid: int
    program: str
    descriptors: dict[int, Descriptor] = field(default_factory=dict)
    calls: int = 0

    def descriptor(self, tid: int, fd: int) -> Descriptor | None:
        if fd not in self.descriptors and (found := procfs.descriptor(tid, fd)):
            self.descriptors[fd] = found
        return self.descriptors.get(fd)


@dataclass(slots=True)
class Transfer:
    """Bytes through one descriptor. A splice is two of these: a read and a write."""

    process: Process
    call: Call
    direction: Direction
    descriptor: Descriptor
    asked: int
    moved: int
    buffers: list[tuple[int, int]]  # the address and length of each part that moved

    @property
    def copied(self) -> bool:
        """Whether the kernel copied the bytes to or from the program's memory."""
        return bool(self.buffers) and self.call.name != "vmsplice"

    @property
    def offset(self) -> int | None:
        """The position that a pread or pwrite named."""
        return self.call.args[3] if self.call.name in ("pread64", "pwrite64") else None

    @property
    def label(self) -> str:
        verb = "reads from" if self.direction == "read" else "writes to"
        return f"{verb} {self.descriptor.name}"
