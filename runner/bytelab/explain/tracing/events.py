"""What explain-watch (tools/tracer/) reports, one JSON object a line.

A thread is either watched, and every call is a `Call`, or runs free for a `Gap`, during which it is
only sampled: `Running` or `Waiting`. A field that is left out is 0 or empty.
"""

import os
from typing import Literal, NamedTuple

import msgspec

CODE_REACH = 80  # the bytes of `Running.code` before the sampled instruction

FileKind = Literal["file", "pipe", "socket", "device", "other"]
ReleaseReason = Literal["outlived", "privileged", "ptrace", "hidden", "foreign"]


def real_name(text: str) -> str:
    """A name as Python spells it. The tracer sends each of its bytes as one character."""
    return os.fsdecode(text.encode("latin-1"))


def shown_name(text: str) -> str:
    return text.encode("latin-1").decode(errors="replace")


class Span(NamedTuple):
    wall_ns: int
    held_ns: int  # in the tracer's stops
    cpu_ns: int
    queued_ns: int  # waiting for a CPU
    slices: int  # how often the thread was given one


class Mapping(NamedTuple):
    start: int
    end: int
    offset: int
    path: str


class File(msgspec.Struct, frozen=True):
    """An open descriptor, as a call found it. Terminals, /proc and /sys are of the kind `other`."""

    kind: FileKind
    fd: int
    path: str = ""  # for a socket, its protocol
    device: int = 0
    inode: int = 0
    size: int = 0
    changed_ns: int = 0
    position: int = 0
    flags: int = 0
    pipe_size: int = 0

    @property
    def identity(self) -> tuple[int, int]:
        return self.device, self.inode

    @property
    def name(self) -> str:
        if self.kind == "socket":
            protocol = self.path.removesuffix("-STREAM").replace("UNIX", "Unix")
            return f"a {protocol} socket (fd {self.fd})"
        if self.kind == "pipe" and not self.path.startswith("/"):
            return f"a pipe (fd {self.fd})"
        return shown_name(self.path)


class _Event(msgspec.Struct, tag=True):
    tid: int
    at_ns: int


class Refused(_Event):
    reason: str


class Ready(_Event):
    """The tracer takes signals from now on. This event is sent at once, unlike the others."""


class Born(_Event):
    pid: int
    parent: int = 0


class Exec(_Event):
    program: str = "?"
    executable: str = ""


class Maps(_Event):
    mappings: list[Mapping]


class Stack(_Event):
    """This is the stack of the thread's next `Call` or `Running`."""

    ip: int
    sp: int
    bp: int
    words: dict[int, int]  # by address; only those that point at code or at the stack
    lr: int = 0  # the link register, where there is one


class Call(_Event):
    before: Span  # the user code since the last call
    span: Span
    args: list[int]
    name: str = "unnamed"
    result: int = 0  # an errno is negative
    path: str = ""
    file: File | None = None
    other: File | None = None  # the second descriptor of a splice
    parts: list[tuple[int, int]] = []  # the address and length of the first buffers
    asked: int = 0
    faults: int = 0
    intact: int = 0  # 1 if a write held what the last read got, and -1 if it did not
    fetched: int = 0  # the bytes that a splice had to get from storage
    instant: int = 0  # 1 for a poll with a timeout of 0


class Running(_Event):
    ip: int = 0
    name: str = ""  # of the call; empty in user code
    file: File | None = None
    code: str = ""  # around the instruction, in hex
    cpu_ns: int = 0  # since the last sample; 0 while the thread is watched


class Waiting(_Event):
    ns: int = 0
    name: str = ""  # of the call; empty in a page fault
    file: File | None = None


class Gap(_Event):
    """The counts are the kernel's, and exact. They leave out the calls that only sockets have."""

    span: Span
    reads: int = 0
    writes: int = 0
    read_bytes: int = 0
    written_bytes: int = 0


class Stall(_Event):
    """Nagle's algorithm kept a send back for this long."""

    ns: int
    fd: int = 0


class Unasked(_Event):
    """A TCP socket could not be asked whether it keeps a send back."""


class Released(_Event):
    """The thread runs on untraced. Its `Ended` follows."""

    reason: ReleaseReason


class Ended(_Event):
    faults: int = 0
    major_faults: int = 0  # those that waited for storage
    system_ticks: int = 0


class Status(_Event):
    status: int = 0  # the command's, as a shell gives it


Event = (
    Refused | Ready | Born | Exec | Maps | Stack | Call | Running | Waiting | Gap
    | Stall | Unasked | Released | Ended | Status
)  # fmt: skip

decode_event = msgspec.json.Decoder(Event).decode
