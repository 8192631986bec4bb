"""What measuring needs around it: the machine to itself, a scratch folder, and a guard."""

import contextlib
import fcntl
import os
import shutil
import sys
import tempfile
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

from bytelab import lab
from bytelab.execute.executor import Executor
from bytelab.execute.guard import Guard
from bytelab_analysis.errors import InputError

_LOCK = "/tmp/bytelab.lock"  # one path for every user, whatever their TMPDIR


@dataclass(frozen=True)
class Session:
    scratch: Path  # on disk where possible; removed afterwards, however the lab ends
    guard: Guard  # put guard.mark in the environment of any child that must not outlive the lab
    executor: Executor  # for the host


@contextlib.contextmanager
def open_session(cpus: Sequence[int] = ()) -> Iterator[Session]:
    """Waits until no other lab is measuring on this machine."""
    search_path = lab.search_path()
    with contextlib.ExitStack() as stack:
        lock = _take_machine_lock()
        stack.callback(os.close, lock)
        scratch, claim = _make_scratch()
        stack.callback(os.close, claim)
        guard = Guard(scratch, hold=(lock, claim))
        stack.callback(guard.close)
        yield Session(scratch, guard, Executor(search_path, scratch, cpus, guard=guard))


def _try_lock(fd: int) -> bool:
    try:
        fcntl.flock(fd, fcntl.LOCK_EX | fcntl.LOCK_NB)
    except BlockingIOError:
        return False
    return True


def _take_machine_lock() -> int:
    path = os.environ.get("BYTELAB_LOCK", _LOCK)
    try:
        with contextlib.suppress(FileExistsError):
            created = os.open(path, os.O_CREAT | os.O_EXCL)
            os.fchmod(created, 0o444)  # reading is enough to lock it, so all users share it
            os.close(created)
        fd = os.open(path, os.O_RDONLY | os.O_NONBLOCK)
    except OSError as error:
        raise InputError(f"{path}: {error.strerror}; set BYTELAB_LOCK to another file") from error
    if not _try_lock(fd):
        print("Another bytelab is measuring on this machine; waiting for it.", file=sys.stderr)
        fcntl.flock(fd, fcntl.LOCK_EX)
    return fd


def _make_scratch() -> tuple[Path, int]:
    """A new folder, and the descriptor whose lock marks it as in use."""
    for parent in (lab.cache_dir() / "scratch", Path("/var/tmp"), Path(tempfile.gettempdir())):
        with contextlib.suppress(OSError):
            parent.mkdir(parents=True, exist_ok=True)
            _clear_abandoned(parent)
            draft = Path(tempfile.mkdtemp(prefix=".bytelab-", dir=parent))
            claim = os.open(draft, os.O_RDONLY)
            fcntl.flock(claim, fcntl.LOCK_EX)
            return draft.rename(parent / f"bytelab-scratch{draft.name}"), claim
    raise InputError("no folder for scratch files can be written; set XDG_CACHE_HOME to one")


def _clear_abandoned(parent: Path) -> None:
    for folder in parent.glob("bytelab-scratch*"):
        with contextlib.suppress(OSError):
            fd = os.open(folder, os.O_RDONLY | os.O_DIRECTORY | os.O_NOFOLLOW)
            if os.fstat(fd).st_uid == os.getuid() and _try_lock(fd):
                shutil.rmtree(folder, ignore_errors=True)
            os.close(fd)
