"""Evicts files from the page cache without root, and checks that they have left it.

mincore sees the page cache alone, and ZFS has a cache of its own. So some of the files are also
read, to learn whether that takes the device.
"""

import contextlib
import ctypes
import errno
import mmap
import os
import resource
import time
from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path

from bytelab.execute.processes.failures import NoResult

_TRIES = 3  # a page that is still being read ahead cannot be evicted
_PROBES = 16  # of one file
_FILES_PROBED = 8  # on one file system
_PROBES_APART = 2 << 20  # a nearer probe could fetch the next one in its compressed block
_MAY_BE_INLINE = 4096  # a smaller file can live in its inode


def evict(path: Path) -> None:
    """Evicts a file, or every file under a folder. Raises NoResult."""
    try:
        files = list(filter(Path.is_file, path.rglob("*"))) if path.is_dir() else [path]
        witnesses = set(_witnesses(files))
        for file in files:
            fd = os.open(file, os.O_RDONLY | os.O_NONBLOCK)
            try:
                _evict(fd, file, file in witnesses)
            finally:
                os.close(fd)
    except OSError as error:
        raise NoResult("failed", f"cannot evict {path}: {error.strerror}") from None


def _witnesses(files: list[Path]) -> Iterator[Path]:
    """Chooses the files to read back: each file system's largest, if the kernel counts reads."""
    sizes: dict[int, dict[Path, int]] = defaultdict(dict)
    for file in files if os.path.exists("/proc/self/io") else []:
        status = file.stat()
        sizes[status.st_dev][file] = status.st_size
    for size_of in sizes.values():
        largest, *others = sorted(size_of, key=size_of.__getitem__, reverse=True)[:_FILES_PROBED]
        yield largest
        yield from (file for file in others if size_of[file] >= _MAY_BE_INLINE)


def _evict(fd: int, file: Path, is_witness: bool) -> None:
    status = os.fstat(fd)
    if not file.is_file():
        raise NoResult("failed", f"cannot evict {file}: it is not a regular file")
    # Of a file that the caller neither owns nor may write, mincore says that all is cached.
    visible = os.geteuid() == status.st_uid or os.access(file, os.W_OK)
    for attempt in range(_TRIES):
        time.sleep(0.02 * attempt)
        _drop(fd)
        if not status.st_size:
            return
        read_from_memory = (is_witness or not visible) and _probed(fd, status)
        if not (read_from_memory or (visible and _resident(fd, status.st_size))):
            return
    raise NoResult(
        "failed",
        f"{file} stays in memory, so it cannot be made cold; put it on a disk (not tmpfs or ZFS), "
        "and end any program that has it mapped",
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


def _probed(fd: int, status: os.stat_result) -> bool:
    """Whether any of a few pages could be read without the disk. They are evicted again."""
    os.posix_fadvise(fd, 0, 0, os.POSIX_FADV_RANDOM)
    cached = False
    may_have_holes = status.st_blocks * 512 < status.st_size
    for offset in _data_offsets(fd, status.st_size):
        before = resource.getrusage(resource.RUSAGE_THREAD).ru_inblock
        data = os.pread(fd, 512, offset)
        from_disk = resource.getrusage(resource.RUSAGE_THREAD).ru_inblock > before
        cached |= not from_disk and (any(data) or not may_have_holes)  # a hole needs no disk
    _drop(fd)
    return cached


def _data_offsets(fd: int, size: int) -> Iterator[int]:
    """Yields offsets spread over a file, past what was allocated but never written."""
    offset = 0
    while offset < size:
        try:
            offset = os.lseek(fd, offset, os.SEEK_DATA)
        except OSError as error:
            if error.errno == errno.ENXIO:  # only a hole is left
                return
        yield offset
        offset += max(size // _PROBES, _PROBES_APART)
