"""System calls, grouped by what they do."""

import errno
import os

from bytelab.explain.tracing.events import File


def _names(text: str) -> frozenset[str]:
    return frozenset(text.split())


# The kernel counts these in /proc/PID/io, but not those that only sockets have.
COUNTED_READS = _names("read pread64 readv preadv preadv2 sendfile copy_file_range")
COUNTED_WRITES = _names("write pwrite64 writev pwritev pwritev2 sendfile copy_file_range")
SPLICES = _names("splice sendfile copy_file_range")
READS = COUNTED_READS - SPLICES | _names("recvfrom recvmsg")
WRITES = COUNTED_WRITES - SPLICES | _names("sendto sendmsg vmsplice")
POSITIONED = _names("pread64 pwrite64 preadv pwritev preadv2 pwritev2")
SYNCS = _names("fsync fdatasync sync syncfs sync_file_range msync")
SLEEPS = _names("nanosleep clock_nanosleep")
POLLS = _names("poll ppoll select pselect6 epoll_wait epoll_pwait epoll_pwait2")
OPENS = _names("open openat openat2 creat")
STATS = _names("fstat newfstatat statx")
REMOVALS = _names("unlink unlinkat rename renameat renameat2")
HIDING = _names("io_uring_setup io_uring_enter io_submit io_getevents")
_CHILD_WAITS = _names("wait4 waitid vfork clone clone3 rt_sigsuspend")
_ON_STORAGE = (
    SYNCS
    | OPENS
    | STATS
    | REMOVALS
    | _names(
        "stat lstat access faccessat faccessat2 readlink readlinkat mkdir mkdirat getdents64 "
        "execve io_submit io_getevents"
    )
)
_TIMEOUTS = {"futex": -errno.ETIMEDOUT, "rt_sigtimedwait": -errno.EAGAIN} | dict.fromkeys(POLLS, 0)

# What a thread can wait for, besides a CPU. The first two take as long whatever other threads do.
OWN_WAITS = ("storage", "timer")
STREAM_WAITS = ("pipe", "socket", "events")


def creates(name: str, args: list[int]) -> bool:
    """Tells whether the call opens a file that it may create or empty."""
    flags = {"open": args[1], "openat": args[2], "creat": os.O_CREAT}.get(name, 0)
    return bool(flags & (os.O_CREAT | os.O_TRUNC))


def timed_out(name: str, result: int | None) -> bool:
    return name in SLEEPS or (name in _TIMEOUTS and _TIMEOUTS[name] == result)


def awaited(name: str, file: File | None, result: int | None = None) -> str:
    """What a thread that sleeps in this call waits for. Without a name, it is in a page fault."""
    if timed_out(name, result):
        return "timer"
    if file and file.kind in ("pipe", "socket"):
        return file.kind
    if name in POLLS or name == "io_uring_enter":
        return "events"
    if name in _CHILD_WAITS:
        return "child"
    if name == "futex":
        return "thread"
    on_file = file and file.kind == "file" and name not in ("flock", "fcntl")
    return "storage" if on_file or not name or name in _ON_STORAGE else "other"


def describe(name: str, file: File | None) -> str:
    """Names a call with its file, as in `read from a pipe (fd 0)`."""
    if not file or file.kind == "other":
        return name
    word = "from" if name in READS else "to" if name in WRITES else "on"
    return f"{name} {word} {file.name}"
