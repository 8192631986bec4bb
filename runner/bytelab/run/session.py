"""What measuring needs around it: the machine to itself, a scratch folder, and a guard."""

import contextlib
import fcntl
import functools
import os
import sys
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

from bytelab.execute.executor import Executor
from bytelab.execute.keeper import keeper_path
from bytelab.execute.processes import suspension
from bytelab.execute.processes.guard import Guard
from bytelab.execute.workspace import open_workspace, try_lock
from bytelab.install import lab
from bytelab_analysis.errors import InputError
from bytelab_analysis.files.text import printable

_LOCK = "/tmp/bytelab.lock"  # one path for every user, whatever their TMPDIR


@dataclass(frozen=True)
class Session:
    scratch: Path  # on disk where possible; removed afterwards, however the lab ends
    guard: Guard  # put guard.mark in the environment of any child that must not outlive the lab
    executor: Executor  # for the host
    cpus: Sequence[int] = ()

    def executor_for(self, tree: Path | None = None, programs: Path | None = None) -> Executor:
        """One more, for a build: `tree` is its @{tree}, and `programs` its own workloads."""
        search_path = self.executor.search_path
        if programs:
            # A workload that this build lacks must not be found in another that is on PATH.
            tools = [
                f for f in lab.tool_path().split(os.pathsep) if not any(Path(f).glob("*.flags"))
            ]
            search_path = os.pathsep.join([str(programs), *tools])
        return Executor(
            search_path,
            self.scratch,
            self.cpus,
            guard=self.guard,
            tree=tree,
            notify=_note,
            beside=self.executor,
        )


@contextlib.contextmanager
def open_session(cpus: Sequence[int] = ()) -> Iterator[Session]:
    """Waits until no other lab is measuring on this machine."""
    search_path = lab.search_path()
    keeper_path()  # any building is done before the machine is claimed
    with contextlib.ExitStack() as stack:
        lock = _take_machine_lock()
        stack.callback(os.close, lock)
        space = stack.enter_context(open_workspace(hold=[lock]))
        executor = Executor(search_path, space.path, cpus, guard=space.guard, notify=_note)
        stack.enter_context(suspension.watching())
        stack.callback(executor.close)
        yield Session(space.path, space.guard, executor, cpus)


@functools.cache
def _note(message: str) -> None:
    """Cached, so that each is said once."""
    print(f"note: {printable(message)}", file=sys.stderr)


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
    if not try_lock(fd):
        print("Another bytelab is measuring on this machine; waiting for it.", file=sys.stderr)
        fcntl.flock(fd, fcntl.LOCK_EX)
    return fd
