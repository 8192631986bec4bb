"""What the Python workloads on pipes share: vmsplice, which `os` lacks, and buffers for it."""

import contextlib
import ctypes
import errno
import fcntl
import mmap
import os
import re
import sys
import termios
from pathlib import Path
from typing import NoReturn

from workload import skip

HUGE_PAGE = 2 << 20
_REFUSALS_PER_YIELD = 4096

_vmsplice = ctypes.CDLL(None, use_errno=True).vmsplice
_vmsplice.restype = ctypes.c_ssize_t
_vmsplice.argtypes = ctypes.c_int, ctypes.c_void_p, ctypes.c_size_t, ctypes.c_uint


class Buffer:
    """Untouched memory, `offset` bytes into a huge page, whose size of page is advised."""

    def __init__(self, size: int, huge: bool, offset: int = 0) -> None:
        usable = -(-(offset + size) // HUGE_PAGE) * HUGE_PAGE
        self.mapping = mmap.mmap(-1, usable + HUGE_PAGE, flags=mmap.MAP_PRIVATE)
        base = ctypes.addressof(ctypes.c_char.from_buffer(self.mapping))
        self.start = -base % HUGE_PAGE + offset  # within the mapping
        self.address = base + self.start
        self.view = memoryview(self.mapping)[self.start : self.start + size]
        self._vector = (ctypes.c_size_t * 2)()
        with contextlib.suppress(OSError):  # a kernel without THP refuses either advice
            advice = mmap.MADV_HUGEPAGE if huge else mmap.MADV_NOHUGEPAGE
            self.mapping.madvise(advice, self.start - offset, usable)

    def vmsplice(self, fd: int, start: int, end: int, flags: int = 0) -> int:
        """Lends those bytes to a pipe's writing end, or copies into them from its reading end.

        Returns how many, or -1 if the call would have had to wait or was interrupted.
        """
        self._vector[:] = [self.address + start, end - start]
        moved: int = _vmsplice(fd, self._vector, 1, flags)
        if moved < 0 and (code := ctypes.get_errno()) not in (errno.EAGAIN, errno.EINTR):
            raise OSError(code, os.strerror(code))
        return moved


def require_huge(size: int) -> None:
    """Skips unless the process's advised buffers have this many bytes in huge pages."""
    mappings = Path("/proc/self/smaps").read_text().split("\nSize:")
    advised = "".join(mapping for mapping in mappings if " hg" in mapping)
    if sum(map(int, re.findall(r"AnonHugePages: +(\d+)", advised))) << 10 < size:
        skip("it got no transparent huge pages; `bytelab doctor` says why")


def require_pipe_size(fd: int, size: int = 0) -> int:
    """Returns the pipe's size, after setting it unless `size` is 0. Raises ValueError."""
    try:
        granted = fcntl.fcntl(fd, fcntl.F_GETPIPE_SZ)
    except OSError:
        raise ValueError(f"{'stdout' if fd else 'stdin'} is not a pipe") from None
    if size & (size - 1) or size > 1 << 30:
        raise ValueError("--pipe-size: the kernel grants only powers of two, up to 1G")
    try:
        granted = fcntl.fcntl(fd, fcntl.F_SETPIPE_SZ, size) if size else granted
    except OSError:
        granted = 0
    if size and granted != size:
        skip(f"a pipe of {size} bytes was refused; `bytelab doctor` says why")
    return granted


def queued(fd: int) -> int:
    """How many bytes the pipe holds."""
    return int.from_bytes(fcntl.ioctl(fd, termios.FIONREAD, bytes(4)), sys.byteorder)


def refused(refusals: int) -> int:
    """Counts a busy end's refusal, and yields now and then in case the other end shares its CPU."""
    if refusals % _REFUSALS_PER_YIELD == _REFUSALS_PER_YIELD - 1:
        os.sched_yield()
    return refusals + 1


def fail_splicing(call: str, error: OSError) -> NoReturn:
    """Skips if a policy forbids the call, and fails otherwise."""
    if error.errno in (errno.EPERM, errno.ENOSYS):
        skip(f"{call} is refused here; allow it in the seccomp or container profile")
    sys.exit(f"{Path(sys.argv[0]).name}: {call}: {error.strerror}")
