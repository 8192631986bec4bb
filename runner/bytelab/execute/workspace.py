"""A temporary folder and child processes that go however the lab ends, SIGKILL included."""

import contextlib
import fcntl
import os
import signal
import subprocess
import tempfile
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from bytelab.execute.processes.guard import Guard, remove_tree
from bytelab.install import lab
from bytelab_analysis.errors import InputError

_PREFIX = "bytelab-scratch"


@dataclass(frozen=True)
class Workspace:
    path: Path
    guard: Guard  # put guard.mark in the environment of a child that is started in another way

    def keep(self) -> None:
        """From now on the folder stays. The children still go."""
        self.guard.keep_folder()

    @contextlib.contextmanager
    def popen(
        self, argv: Sequence[str | Path], env: Mapping[str, str] | None = None, **options: Any
    ) -> Iterator[subprocess.Popen[Any]]:
        """Starts a child in a session of its own. Its group is killed on leaving the block."""
        options.setdefault("stdin", subprocess.DEVNULL)
        marked = {**(os.environ if env is None else env), **self.guard.mark}
        with subprocess.Popen(argv, env=marked, start_new_session=True, **options) as child:
            self.guard.watch(child.pid)
            try:
                yield child
            finally:
                with contextlib.suppress(ProcessLookupError, PermissionError):
                    os.killpg(child.pid, signal.SIGKILL)
                self.guard.release(child.pid)

    def run(self, argv: Sequence[str | Path], **options: Any) -> subprocess.CompletedProcess[Any]:
        """Runs a child to its end, with Popen's options. Its exit status is left to the caller."""
        with self.popen(argv, **options) as child:
            stdout, stderr = child.communicate()
        return subprocess.CompletedProcess(argv, child.returncode, stdout, stderr)


@contextlib.contextmanager
def open_workspace(parent: Path | None = None, hold: Sequence[int] = ()) -> Iterator[Workspace]:
    """Makes a workspace in the cache, or in `parent` so that a result can be renamed out of it.

    The descriptors in `hold`, such as locks, stay open until the clean-up is over.
    """
    path, claim = _make_folder(parent) if parent else _make_folder_anywhere()
    try:
        with guarded(path, hold=(*hold, claim)) as workspace:
            yield workspace
    finally:
        os.close(claim)


@contextlib.contextmanager
def guarded(folder: Path, hold: Sequence[int] = ()) -> Iterator[Workspace]:
    """Makes a workspace at a path of the caller's choosing."""
    folder.mkdir(parents=True, exist_ok=True)
    with contextlib.closing(Guard(folder.absolute(), hold)) as guard:
        yield Workspace(folder.absolute(), guard)


def try_lock(fd: int) -> bool:
    try:
        fcntl.flock(fd, fcntl.LOCK_EX | fcntl.LOCK_NB)
    except BlockingIOError:
        return False
    return True


def _make_folder_anywhere() -> tuple[Path, int]:
    for parent in (lab.cache_dir() / "scratch", Path("/var/tmp"), Path(tempfile.gettempdir())):
        with contextlib.suppress(OSError):
            return _make_folder(parent)
    raise InputError("no folder for scratch files can be written; set XDG_CACHE_HOME to one")


def _make_folder(parent: Path) -> tuple[Path, int]:
    """Returns a new folder, and the descriptor whose lock marks it as in use."""
    parent.mkdir(parents=True, exist_ok=True)
    _clear_abandoned(parent)
    draft = Path(tempfile.mkdtemp(prefix=".bytelab-", dir=parent.absolute()))
    claim = os.open(draft, os.O_RDONLY)
    fcntl.flock(claim, fcntl.LOCK_EX)
    return draft.rename(draft.with_name(f"{_PREFIX}{draft.name}")), claim


def _clear_abandoned(parent: Path) -> None:
    """Removes the workspaces whose guard was killed too, or whose machine went down."""
    for folder in parent.glob(f"{_PREFIX}[.-]*"):
        with contextlib.suppress(OSError):
            fd = os.open(folder, os.O_RDONLY | os.O_DIRECTORY | os.O_NOFOLLOW)
            if os.fstat(fd).st_uid == os.getuid() and try_lock(fd):
                remove_tree(str(folder))
            os.close(fd)


@contextlib.contextmanager
def guarded_folder(parent: Path) -> Iterator[Path]:
    """Yields a draft folder for the analysis to write in, which goes even if the lab is killed."""
    with open_workspace(parent) as space:
        yield space.path
