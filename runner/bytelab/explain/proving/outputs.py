"""Copies of the files that the traced run wrote, which `--prove` puts back after its own runs."""

import contextlib
import glob
import os
import shutil
import signal
import stat
import sys
from collections.abc import Iterable, Iterator
from pathlib import Path

from bytelab_analysis.files.digests import file_sha256
from bytelab_analysis.files.text import printable

_NOT_STORED = ("/proc/", "/sys/", "/dev/fd/", "/dev/std")  # settings, and names of descriptors


def digest(path: Path) -> str:
    """The digest is empty if there is no such file to read."""
    return file_sha256(path) if path.is_file() and os.access(path, os.R_OK) else ""


class Outputs:
    def __init__(self, names: Iterable[str], store: Path) -> None:
        """A file that is gone by now, such as a lock, is remembered as absent."""
        paths = {os.path.realpath(name) for name in names if not name.startswith(_NOT_STORED)}
        paths -= _open_for_writing()  # the lab's own streams, or a log that a server shares
        self._copies: dict[Path, Path | None] = {}
        for index, path in enumerate(map(Path, sorted(paths))):
            if not path.exists():
                self._copies[path] = None
            elif path.is_file() and os.access(path, os.R_OK):
                self._copies[path] = Path(shutil.copy2(path, store / str(index)))

    def digests(self) -> list[str]:
        return [digest(path) for path in self._copies]

    def restore(self) -> None:
        with _uninterrupted():
            for path, copy in self._copies.items():
                try:
                    _put_back(path, copy)
                except OSError as error:
                    problem = f"{printable(str(path))} could not be put back: {error.strerror}"
                    print(f"warning: {problem}", file=sys.stderr)


def _open_for_writing() -> set[str]:
    """Lists the files that any process has open to write. Putting one back could undo its work."""
    paths = set()
    for link in glob.iglob("/proc/[0-9]*/fd/*"):
        with contextlib.suppress(OSError):
            if os.lstat(link).st_mode & stat.S_IWUSR:
                paths.add(os.readlink(link))
    return paths


def _put_back(path: Path, copy: Path | None) -> None:
    """A file is written in place, so that it keeps its owner and its links."""
    if not copy:
        if path.is_file():
            path.unlink()
    elif digest(path) != digest(copy):
        path.parent.mkdir(parents=True, exist_ok=True)
        if path.is_file() and not os.access(path, os.W_OK):
            path.unlink()
        shutil.copyfile(copy, path)
        with contextlib.suppress(PermissionError):
            shutil.copymode(copy, path)


@contextlib.contextmanager
def _uninterrupted() -> Iterator[None]:
    mask = signal.pthread_sigmask(signal.SIG_BLOCK, {signal.SIGINT, signal.SIGTERM, signal.SIGHUP})
    try:
        yield
    finally:
        signal.pthread_sigmask(signal.SIG_SETMASK, mask)
