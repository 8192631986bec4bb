"""What /proc says of a traced thread. It may have died, or hidden itself, at any moment."""

import fcntl
import os
import stat
import struct
from dataclasses import dataclass
from typing import Literal

from bytelab.host.sysfs import read, read_fields

Kind = Literal["file", "pipe", "socket", "device", "other"]

_MEMORY_DEVICES = 1  # the major number of /dev/null, /dev/zero and /dev/urandom
_IOVEC = struct.Struct("PN")
_MAX_IOVECS = 1024


@dataclass(frozen=True, eq=False)
class Descriptor:
    """An open descriptor. Terminals, event descriptors, /proc and /sys are of the kind `other`."""

    fd: int
    kind: Kind
    name: str
    inode: int
    access: int  # O_RDONLY, O_WRONLY or O_RDWR


def _stat_fields(tid: int) -> list[str]:
    """From the third on, which follow a name that may hold anything."""
    return (read(f"/proc/{tid}/stat") or "").rpartition(")")[2].split()


def state(tid: int) -> str:
    return next(iter(_stat_fields(tid)), "X")


def minor_faults(pid: int) -> int | None:
    fields = _stat_fields(pid)
    return int(fields[7]) if fields else None


def user_ns(pid: int) -> int | None:
    fields = _stat_fields(pid)
    return int(fields[11]) * 10**9 // os.sysconf("SC_CLK_TCK") if fields else None


def process_of(tid: int) -> int:
    return int(read_fields(f"/proc/{tid}/status").get("Tgid", tid))


def program(pid: int) -> str:
    return read(f"/proc/{pid}/comm") or "?"


def position(tid: int, fd: int) -> int | None:
    found = read_fields(f"/proc/{tid}/fdinfo/{fd}").get("pos")
    return None if found is None else int(found)


def descriptor(tid: int, fd: int) -> Descriptor | None:
    link = f"/proc/{tid}/fd/{fd}"
    try:
        status, path = os.stat(link), os.fsencode(os.readlink(link)).decode(errors="replace")
    except OSError:
        return None
    kind: Kind = "other"
    if stat.S_ISFIFO(status.st_mode):
        kind = "pipe"
    elif stat.S_ISSOCK(status.st_mode):
        kind = "socket"
    elif stat.S_ISCHR(status.st_mode) and os.major(status.st_rdev) == _MEMORY_DEVICES:
        kind = "device"
    elif stat.S_ISREG(status.st_mode) or stat.S_ISBLK(status.st_mode):
        kind = "other" if path.startswith(("/proc/", "/sys/", "anon_inode:")) else "file"
    flags = int(read_fields(f"/proc/{tid}/fdinfo/{fd}").get("flags", "0"), 8)
    name = path if path.startswith("/") else f"a {kind} (fd {fd})"
    return Descriptor(fd, kind, name, status.st_ino, flags & os.O_ACCMODE)


def pipe_size(tid: int, pipe: Descriptor) -> int | None:
    """Opens the end that the thread holds already, so the other end sees no change."""
    try:
        fd = os.open(f"/proc/{tid}/fd/{pipe.fd}", pipe.access | os.O_NONBLOCK)
    except OSError:
        return None
    try:
        return fcntl.fcntl(fd, fcntl.F_GETPIPE_SZ)
    except OSError:
        return None
    finally:
        os.close(fd)


def memory(tid: int, address: int, size: int) -> bytes:
    """Empty if it cannot be read."""
    try:
        with open(f"/proc/{tid}/mem", "rb", buffering=0) as file:
            return os.pread(file.fileno(), size, address)
    except (OSError, OverflowError):
        return b""


def iovecs(tid: int, address: int, count: int) -> list[tuple[int, int]]:
    """The address and length of each."""
    raw = memory(tid, address, min(count, _MAX_IOVECS) * _IOVEC.size)
    return [] if len(raw) % _IOVEC.size else list(_IOVEC.iter_unpack(raw))
