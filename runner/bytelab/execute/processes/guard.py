"""A process that outlives a killed lab just long enough to clean up after it.

Only the lab and its keepers hold the guard's stdin, so any death, SIGKILL included, shows as end
of file. The guard then ends every process that carries the lab's mark in its environment, and the
process groups announced (for a program that clears its environment), and removes the scratch
folder. It runs as a script, and imports nothing of the lab.
"""

import contextlib
import os
import secrets
import shutil
import signal
import subprocess
import sys
import time
from collections.abc import Sequence
from pathlib import Path


class Guard:
    def __init__(self, scratch: Path, hold: Sequence[int] = ()) -> None:
        """The descriptors in `hold`, such as locks, stay open until the clean-up is over."""
        name = f"BYTELAB_GUARD_{secrets.token_hex(8)}"
        self.mark = {name: "1"}  # belongs in the environment of every child
        self._process = subprocess.Popen(
            [sys.executable, "-I", "-S", __file__, name, str(scratch)],
            stdin=subprocess.PIPE,
            stdout=subprocess.DEVNULL,
            bufsize=0,
            pass_fds=hold,
            start_new_session=True,
        )

    @property
    def lifeline(self) -> int:
        """The clean-up waits for every process that holds this descriptor."""
        assert self._process.stdin
        return self._process.stdin.fileno()

    def keep_folder(self) -> None:
        self._send(0)

    def watch(self, group: int) -> None:
        """Announces a process group that must not outlive the lab."""
        self._send(group)

    def release(self, group: int) -> None:
        """Withdraws a group that has ended, since its id may be used again."""
        self._send(-group)

    def close(self) -> None:
        self._process.communicate()

    def _send(self, number: int) -> None:
        assert self._process.stdin
        with contextlib.suppress(BrokenPipeError):
            self._process.stdin.write(b"%d\n" % number)


def remove_tree(path: str) -> None:
    """Removes a folder, and any read-only folders that a build left in it."""
    shutil.rmtree(path, ignore_errors=True)
    if os.path.isdir(path) and not os.path.islink(path):
        with contextlib.suppress(OSError):
            os.chmod(path, 0o700)
            for entry in list(os.scandir(path)):
                remove_tree(entry.path)
        shutil.rmtree(path, ignore_errors=True)


def _kill_marked(name: str) -> bool:
    found = False
    for pid in filter(str.isdigit, os.listdir("/proc")):
        with contextlib.suppress(OSError):
            if f"{name}=".encode() in Path("/proc", pid, "environ").read_bytes():
                os.kill(int(pid), signal.SIGKILL)
                found = True
    return found


def _clean_up_at_end_of_input(name: str, scratch: str) -> None:
    for number in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP):
        signal.signal(number, signal.SIG_IGN)
    groups: set[int] = set()
    keep = False
    for number_sent in map(int, sys.stdin):
        keep |= not number_sent
        groups = groups | {number_sent} if number_sent > 0 else groups - {-number_sent}
    for group in groups:
        with contextlib.suppress(OSError):
            os.killpg(group, signal.SIGKILL)
    deadline = time.monotonic() + 5
    while _kill_marked(name) and time.monotonic() < deadline:
        time.sleep(0.01)
    if not keep:
        remove_tree(scratch)


if __name__ == "__main__":
    _clean_up_at_end_of_input(*sys.argv[1:])
