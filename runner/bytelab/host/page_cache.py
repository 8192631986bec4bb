"""Moves a file's cached pages to a NUMA node, without root."""

import ctypes
import mmap
import os
import re
from array import array

_MOVE_PAGES = {"x86_64": 279, "aarch64": 239}  # libc has no wrapper for this call
_MOVE_OWN = 2  # MPOL_MF_MOVE, which leaves the pages that another process has mapped
_POPULATE_READ = 22  # MADV_POPULATE_READ
_WINDOW = 256 << 20


def move_cached_pages(path: str, node: int) -> None:
    """Reads nothing from the disk, so a cold file stays cold."""
    with open(path, "rb") as file:
        size = os.fstat(file.fileno()).st_size
        for start in range(0, size, _WINDOW):
            length = min(_WINDOW, size - start)
            with mmap.mmap(file.fileno(), length, access=mmap.ACCESS_COPY, offset=start) as window:
                _move(window, node)


def _move(window: mmap.mmap, node: int) -> None:
    """move_pages sees only the pages that are mapped, so the cached ones are mapped first."""
    base, page = ctypes.addressof(ctypes.c_char.from_buffer(window)), mmap.PAGESIZE
    cached = ctypes.create_string_buffer(-(-len(window) // page))
    _call("mincore", base, len(window), ctypes.addressof(cached))
    window.madvise(mmap.MADV_RANDOM)
    pages = array("Q")
    for run in re.finditer(rb"\x01+", cached.raw):
        first, end = run.start() * page, run.end() * page
        window.madvise(_POPULATE_READ, first, end - first)
        pages.extend(range(base + first, base + end, page))
    nodes, results = array("i", [node]) * len(pages), array("i", [0]) * len(pages)
    addresses = (each.buffer_info()[0] for each in (pages, nodes, results))
    _call("syscall", _MOVE_PAGES[os.uname().machine], 0, len(pages), *addresses, _MOVE_OWN)


def _call(function: str, *arguments: int) -> None:
    if ctypes.CDLL(None, use_errno=True)[function](*map(ctypes.c_long, arguments)) < 0:
        raise OSError(ctypes.get_errno(), os.strerror(ctypes.get_errno()))
