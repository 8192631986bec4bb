"""Sees which files of some folders are opened, with inotify, which needs no privilege.

It stands in for ptrace where that is refused. It cannot tell who opened a file, or what for.
"""

import contextlib
import ctypes
import errno
import os
import select
import struct
from collections.abc import Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor

_OPEN, _OVERFLOW, _ONLY_FOLDER, _IS_FOLDER = 0x20, 0x4000, 0x1000000, 0x40000000
_EVENT = struct.Struct("=iIII")  # the watch, the mask, a cookie, and the length of the name


@contextlib.contextmanager
def openings(folders: Iterable[str]) -> Iterator[set[str]]:
    """Yields a set that has the opened files after the block. Raises OSError if it may lack any."""
    libc = ctypes.CDLL(None, use_errno=True)
    with contextlib.ExitStack() as stack:
        if (fd := libc.inotify_init1(os.O_CLOEXEC)) < 0:
            raise OSError(errno.EMFILE, "fs.inotify.max_user_instances is used up")
        stack.callback(os.close, fd)
        watches = {}
        for folder in folders:
            watch = libc.inotify_add_watch(fd, os.fsencode(folder), _OPEN | _ONLY_FOLDER)
            if watch < 0 and ctypes.get_errno() == errno.ENOSPC:
                raise OSError(errno.ENOSPC, "fs.inotify.max_user_watches is used up")
            watches[watch] = folder
        stack.callback(os.close, stop := os.eventfd(0))
        opened: set[str] = set()
        reader = stack.enter_context(ThreadPoolExecutor(1)).submit(_read, fd, stop, watches)
        try:
            yield opened
        finally:
            os.eventfd_write(stop, 1)
        opened |= reader.result()


def _read(fd: int, stop: int, watches: dict[int, str]) -> set[str]:
    """The kernel's queue is short, so it is drained while the command runs."""
    opened, poller = set(), select.poll()
    for each in (fd, stop):
        poller.register(each, select.POLLIN)
    while fd in dict(poller.poll()):
        events, at = os.read(fd, 1 << 20), 0
        while at < len(events):
            watch, mask, _, size = _EVENT.unpack_from(events, at)
            at += _EVENT.size + size
            if mask & _OVERFLOW:
                raise OSError(errno.EOVERFLOW, "fs.inotify.max_queued_events was exceeded")
            if mask & _OPEN and not mask & _IS_FOLDER:
                name = os.fsdecode(events[at - size : at].rstrip(b"\0"))
                opened.add(os.path.join(watches[watch], name))
    return opened
