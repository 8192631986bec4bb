"""Evicts files from the page cache without root, and checks that they have left it."""

import contextlib
import ctypes
import mmap
import os
import resource
import time
from pathlib import Path

from bytelab.execute.verdicts import NoResult

_TRIES = 3  # a page that is still being read ahead cannot be evicted
_PROBES = 16


def evict(path: Path) -> None:
    """A file, or every file under a folder. Raises NoResult."""
    try:
        for file in filter(Path.is_file, path.rglob("*")) if path.is_dir() else [path]:
            fd = os.open(file, os.O_RDONLY | os.O_NONBLOCK)
            try:
                _evict(fd, file)
            finally:
                os.close(fd)
    except OSError as error:
        raise NoResult("failed", f"cannot evict {path}: {error.strerror}") from None


def _evict(fd: int, file: Path) -> None:
    status = os.fstat(fd)
    if not file.is_file():
        raise NoResult("failed", f"cannot evict {file}: it is not a regular file")
    # Of a file that the caller neither owns nor may write, mincore says that all is cached.
    visible = os.geteuid() == status.st_uid or os.access(file, os.W_OK)
    for attempt in range(_TRIES):
        time.sleep(0.02 * attempt)
        _drop(fd)
        if not status.st_size or not (_resident if visible else _probed)(fd, status.st_size):
            return
    raise NoResult(
        "failed",
        f"{file} stays in memory, so it cannot be made cold; put it on a disk (not tmpfs), and "
        "end any program that has it mapped",
    )


def _drop(fd: int) -> None:
    with contextlib.suppress(OSError):  # a read-only file system may refuse, and has no need
        os.fdatasync(fd)  # dirty pages are not evicted
    os.posix_fadvise(fd, 0, 0, os.POSIX_FADV_DONTNEED)


def _resident(fd: int, size: int) -> bool:
    pages = ctypes.create_string_buffer(-(-size // mmap.PAGESIZE))
    libc = ctypes.CDLL(None, use_errno=True)
    libc.mmap.restype = ctypes.c_void_p
    length = ctypes.c_size_t(size)
    mapped = libc.mmap(None, length, mmap.PROT_READ, mmap.MAP_SHARED, fd, ctypes.c_long(0))
    address = ctypes.c_void_p(mapped)
    if libc.mincore(address, length, pages):
        raise OSError(ctypes.get_errno(), os.strerror(ctypes.get_errno()))
    libc.munmap(address, length)
    return any(flags & 1 for flags in set(pages.raw))


def _probed(fd: int, size: int) -> bool:
    """Whether any of a few pages could be read without the disk. They are evicted again."""
    os.posix_fadvise(fd, 0, 0, os.POSIX_FADV_RANDOM)
    cached = False
    for offset in range(0, size, max(size // _PROBES, 2 << 20)):
        before = resource.getrusage(resource.RUSAGE_THREAD).ru_inblock
        data = os.pread(fd, 512, offset)
        from_disk = resource.getrusage(resource.RUSAGE_THREAD).ru_inblock > before
        cached |= any(data) and not from_disk  # a hole needs no disk
    _drop(fd)
    return cached
