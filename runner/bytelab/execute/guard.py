"""A process that outlives a killed lab just long enough to clean up after it.

The lab holds the only write end of the guard's stdin, so any death, SIGKILL included, shows as end
of file. The guard then ends every process that carries the lab's mark in its environment, and the
process group last announced (for a program that clears its environment), and removes the scratch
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

    def watch(self, group: int) -> None:
        """Announce the process group that is running now; 0 when there is none."""
        assert self._process.stdin
        with contextlib.suppress(BrokenPipeError):
            self._process.stdin.write(b"%d\n" % group)

    def close(self) -> None:
        self._process.communicate()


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
    group = 0
    for line in sys.stdin:
        group = int(line)
    if group:
        with contextlib.suppress(OSError):
            os.killpg(group, signal.SIGKILL)
    deadline = time.monotonic() + 5
    while _kill_marked(name) and time.monotonic() < deadline:
        time.sleep(0.01)
    shutil.rmtree(scratch, ignore_errors=True)


if __name__ == "__main__":
    _clean_up_at_end_of_input(*sys.argv[1:])
