"""The descriptors that the lab was started with, which are meant for the command."""

import contextlib
import os
import stat
from collections.abc import Sequence

from bytelab.explain.tracing.events import Call


def inherited_descriptors() -> list[int]:
    """Lists all but stdout and stderr. Python's own are closed on exec, and so are left out."""
    found = []
    for fd in map(int, os.listdir("/proc/self/fd")):
        with contextlib.suppress(OSError):  # the listing's own descriptor
            if os.get_inheritable(fd) and fd not in (1, 2):
                found.append(fd)
    return found


def close_handed_over(descriptors: Sequence[int]) -> None:
    """stdin stays open unless it is a pipe or a socket: --prove needs a file again."""
    for fd in descriptors:
        mode = os.fstat(fd).st_mode
        if fd:
            os.close(fd)
        elif stat.S_ISFIFO(mode) or stat.S_ISSOCK(mode):
            with open(os.devnull, "rb") as null:
                os.dup2(null.fileno(), fd)


class Inherited:
    """Tells whether the command uses a descriptor beyond its three standard streams."""

    def __init__(self, descriptors: Sequence[int]) -> None:
        self._by_fd = {fd: _identity(fd) for fd in descriptors if fd}
        # Under another number, a copy of a standard stream cannot be told from that stream.
        self._own = set(self._by_fd.values()) - {_identity(fd) for fd in range(3)}

    def used_by(self, call: Call) -> bool:
        return call.name != "close" and any(
            self._by_fd.get(file.fd) == file.identity
            or (file.identity in self._own and file.kind != "device")
            for file in (call.file, call.other)
            if file
        )


def _identity(fd: int) -> tuple[int, int]:
    status = os.fstat(fd)
    return status.st_dev, status.st_ino
