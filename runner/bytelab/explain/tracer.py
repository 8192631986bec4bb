"""Runs a command under strace, in step with whoever reads the trace.

strace can print a buffer's address or a descriptor's file, but not both, and never the addresses in
an iovec. So it prints raw numbers, and the rest is looked up in /proc. For that the program must
not run ahead. strace writes to a pipe that holds one packet, and a packet is only peeked at until
it has been dealt with: meanwhile strace blocks, and no thread gets past its next traced step.
"""

import contextlib
import ctypes
import fcntl
import os
import shutil
import signal
import subprocess
import time
from collections.abc import Iterator, Mapping, Sequence
from select import PIPE_BUF

from bytelab import lab
from bytelab.explain import procfs
from bytelab.explain.parser import Call, Gone, Parser
from bytelab_analysis.errors import InputError

_CALLS = (
    "read,pread64,readv,recvfrom,write,pwrite64,writev,sendto,vmsplice,splice,sendfile,"
    "copy_file_range,lseek,fcntl,close,close_range,dup2,dup3,mmap,mremap,munmap,brk,madvise,"
    "execve,execveat,exit_group"
)
_OPTIONS = (
    *("-f", "--seccomp-bpf", "-e", "raw=all"),
    *("-e", "trace=" + ",".join(f"?{name}" for name in _CALLS.split(","))),
)
# The trace goes to strace's stderr, so a shell gives the command its own back. The shell stays
# alive, because strace numbers its lines only while it follows several processes.
_WRAPPER = 'exec 2>/dev/null; (exec -- "$@" 2>&{fd} {fd}>&-); exit'
_PATIENCE_S = 2

_libc = ctypes.CDLL(None, use_errno=True)
_libc.tee.argtypes = (ctypes.c_int, ctypes.c_int, ctypes.c_size_t, ctypes.c_uint)
_libc.tee.restype = ctypes.c_ssize_t


def find_strace() -> str:
    """The path of an strace that has just shown that it can trace here."""
    path = shutil.which("strace", path=lab.tool_path())
    if not path:
        raise InputError("explain needs strace; on Debian or Ubuntu: apt-get install strace")
    trial = subprocess.run(
        [path, *_OPTIONS, "-o", os.devnull, "bash", "-pc", ":"],
        stdin=subprocess.DEVNULL,
        capture_output=True,
        text=True,
        errors="replace",
        env=os.environ | {"LC_ALL": "C"},
    )
    if trial.returncode:
        said = (trial.stderr.strip().splitlines() or [f"status {trial.returncode}"])[-1]
        raise InputError(
            f"strace cannot trace here ({said}). It needs ptrace: kernel.yama.ptrace_scope of at "
            "most 1, in a container --cap-add SYS_PTRACE, and no other tracer or debugger attached"
        )
    return path


class Tracer:
    """The command keeps this process's stdin, stderr, environment and process group."""

    def __init__(
        self, strace: str, command: Sequence[str], stdout: int, mark: Mapping[str, str]
    ) -> None:
        self._parser = Parser()
        self._trace, theirs = os.pipe2(os.O_DIRECT | os.O_CLOEXEC)
        self._peeked, self._peek = os.pipe()
        fcntl.fcntl(theirs, fcntl.F_SETPIPE_SZ, PIPE_BUF)
        stderr = os.dup(2)
        wrapper = ["bash", "-pc", _WRAPPER.format(fd=stderr), "bytelab"]
        try:
            self._strace = subprocess.Popen(
                [strace, *_OPTIONS, *wrapper, *command],
                stdout=stdout,
                stderr=theirs,
                pass_fds=[stderr],
                env={**os.environ, **mark},
            )
        finally:
            os.close(theirs)
            os.close(stderr)

    def events(self) -> Iterator[Call | Gone]:
        """Until the last process has ended. The program waits while an event is looked at."""
        while size := _libc.tee(self._trace, self._peek, PIPE_BUF, 0):
            if size < 0:
                error = OSError(code := ctypes.get_errno(), f"tee: {os.strerror(code)}")
                if isinstance(error, InterruptedError):
                    continue
                raise error
            yield from self._parser.feed(os.read(self._peeked, size).decode("latin-1"))
            os.read(self._trace, size)

    def await_return(self, tid: int) -> bool:
        """Let the call that was just entered do its work, but not return. False if it blocks."""
        deadline = time.monotonic() + _PATIENCE_S
        while time.monotonic() < deadline:
            # Once strace sleeps it has let the call begin, so a stop is the one at its end.
            if procfs.state(self._strace.pid) == "S" and (state := procfs.state(tid)) not in "RD":
                return state == "t"
            time.sleep(0.0001)
        return False

    def wait(self) -> int:
        """The command's exit status, as a shell gives it."""
        status = self._strace.wait()
        if status < 0:
            raise OSError(f"strace was killed by signal {-status}; {self._parser.complaint}")
        return status

    def close(self) -> None:
        """Ends what still runs: without strace, its traced calls would all fail."""
        for tid in self._parser.threads if self._strace.poll() is None else []:
            with contextlib.suppress(OSError):
                os.kill(tid, signal.SIGKILL)
        self._strace.kill()
        self._strace.wait()
        for fd in (self._trace, self._peeked, self._peek):
            os.close(fd)
