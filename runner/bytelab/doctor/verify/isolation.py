"""Runs a check in a process of its own, so that one that crashes or hangs costs only itself."""

import contextlib
import faulthandler
import multiprocessing
import os
import signal
import sys
import time
import traceback
from collections.abc import Callable, Iterable, Iterator
from multiprocessing.connection import Connection
from pathlib import Path
from typing import TypeVar

from bytelab.doctor.verify.findings import Ended
from bytelab.execute.processes.guard import Guard

T = TypeVar("T")

LOG = "output.log"
_DUMP_STACK = signal.SIGUSR1  # into the log, to show where a check hung
_LOOK_S = 1.0  # seldom, since trials are being timed meanwhile


def isolated(
    work: Callable[[], Iterable[T]],
    folder: Path,
    guard: Guard,
    patience_s: float,
    show: Callable[[str], None],
) -> Iterator[T]:
    """Yields what `work` yields. Raises Ended if it does, or if it crashes or hangs.

    Its output goes to a log in `folder`, whose last line is passed to `show`. It has hung once it
    has printed and yielded nothing for `patience_s`, so a machine that is only slow does not fail.
    """
    log = folder / LOG
    log.touch()
    ours, theirs = multiprocessing.Pipe(duplex=False)
    child = multiprocessing.get_context("fork").Process(
        target=_serve, args=(work, log, theirs, guard)
    )
    child.start()
    assert child.pid
    theirs.close()
    printed, heard = "", time.monotonic()
    try:
        while True:
            if ours.poll(min(_LOOK_S, patience_s)):
                if (message := ours.recv()) is None:
                    return
                if isinstance(message, Ended):
                    raise message
                yield message
                heard = time.monotonic()
            elif (text := log.read_text(errors="replace")) != printed:
                printed, heard = text, time.monotonic()
            elif time.monotonic() - heard > patience_s:
                os.kill(child.pid, _DUMP_STACK)
                child.join(_LOOK_S)
                raise Ended("FAILED", f"it hung: no sign of life for {patience_s:g} s")
            show(printed.strip().rpartition("\n")[2])
    except EOFError:
        child.join()
        code = child.exitcode or 0
        how = signal.strsignal(-code) if code < 0 else f"exit status {code}"
        raise Ended("FAILED", f"it crashed: {how}") from None
    finally:
        with contextlib.suppress(ProcessLookupError):
            os.killpg(child.pid, signal.SIGKILL)
        child.kill()  # it may not have made its group yet
        child.join()
        guard.release(child.pid)
        ours.close()


def _serve(work: Callable[[], Iterable[object]], log: Path, out: Connection, guard: Guard) -> None:
    os.setsid()
    guard.watch(os.getpid())
    os.close(guard.lifeline)  # or the guard of a lab that was killed would wait for this process
    os.environ["BYTELAB_LOCK"] = str(log.parent.with_name("lock"))  # the parent has the machine's
    sys.stdout = sys.stderr = log.open("a", buffering=1, errors="backslashreplace")
    for stream in (1, 2):
        os.dup2(sys.stdout.fileno(), stream)
    faulthandler.enable()
    faulthandler.register(_DUMP_STACK, chain=True)
    try:
        for item in work():
            out.send(item)
        out.send(None)
    except Ended as ended:
        out.send(ended)
    except Exception as error:
        traceback.print_exc()
        out.send(Ended("FAILED", f"{type(error).__name__}: {error}"))
