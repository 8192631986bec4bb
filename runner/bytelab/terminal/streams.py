"""Standard streams that outlive their reader, so that a closed pipe or terminal costs no work."""

import errno
import io
import os
import sys
from typing import Any, TextIO

_READER_GONE = (errno.EPIPE, errno.EIO, errno.ECONNRESET, errno.EBADF)
_STDERR = 2


class _Outlet(io.FileIO):
    """Only results that could not be stored are an error. Other lost text is dropped."""

    def write(self, data: Any) -> int:
        try:
            return super().write(data)
        except OSError as error:
            _point_at_null(self.fileno())  # children inherit it, and Python flushes again at exit
            if error.errno in _READER_GONE or self.fileno() == _STDERR:
                return super().write(data)
            raise OSError(error.errno, error.strerror, "standard output") from None


def protect_streams() -> None:
    if sys.stdin is None:
        _point_at_null(0)
        sys.stdin = os.fdopen(0, closefd=False)
    sys.stdout, sys.stderr = _protected(sys.stdout, 1), _protected(sys.stderr, _STDERR)


def _protected(stream: TextIO | None, fd: int) -> TextIO:
    if stream is None:  # closed by the caller: the next file to be opened would take its number
        _point_at_null(fd)
    elif stream not in (sys.__stdout__, sys.__stderr__):  # a program that embeds the lab chose it
        return stream
    return io.TextIOWrapper(
        io.BufferedWriter(_Outlet(fd, "w", closefd=False)),
        encoding=stream.encoding if stream else "utf-8",
        errors="backslashreplace",  # users' text, in a narrow locale
        line_buffering=fd == _STDERR or os.isatty(fd) or getattr(stream, "write_through", False),
    )


def _point_at_null(fd: int) -> None:
    null = os.open(os.devnull, os.O_RDWR)
    if null != fd:
        os.dup2(null, fd)
        os.close(null)
    os.set_inheritable(fd, True)
