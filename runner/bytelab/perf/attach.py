"""Attaches perf to the calling thread, and so to every process that it starts meanwhile.

The workloads then run exactly as in a trial, as the executor's own children. Wrapped in perf they
would not: perf would hold their pipe ends open, and hide how they ended.
"""

import contextlib
import os
import select
import subprocess
import tempfile
import threading
from collections.abc import Iterator, Mapping, Sequence

from bytelab_analysis.perf.tool import PLAIN_ENV, PerfError, complaint

_PATIENCE_S = 120  # for perf to start, and to end


@contextlib.contextmanager
def attached(
    command: Sequence[str], env: Mapping[str, str], give: Sequence[int] = ()
) -> Iterator[None]:
    """Keeps perf attached while the block runs. Raises PerfError.

    The descriptors in `give` become perf's, and are closed here.

    perf starts its command once it is measuring, and stops when that ends. With `cat` for the
    command, an echoed byte shows that perf is measuring, and end of file stops it, even if the lab
    is killed.
    """
    with tempfile.TemporaryFile() as stderr:
        try:
            perf = subprocess.Popen(
                [*command, f"--tid={threading.get_native_id()}", "--", "cat"],
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                stderr=stderr,
                bufsize=0,
                env=_for_perf(env),
                pass_fds=give,
                start_new_session=True,
            )
        except OSError as error:
            raise PerfError(f"{command[0]}: {error.strerror}") from None
        finally:
            for fd in give:
                os.close(fd)
        with perf:
            try:
                if measuring := _echoes(perf):
                    yield
                perf.communicate(timeout=_PATIENCE_S)
            except subprocess.TimeoutExpired:
                raise PerfError(f"no answer within {_PATIENCE_S} s") from None
            finally:
                perf.kill()
        if perf.returncode or not measuring:
            stderr.seek(0)
            raise PerfError(complaint(stderr.read()))


def _for_perf(env: Mapping[str, str]) -> dict[str, str]:
    """A cell's libraries may be for another libc than perf's, so it keeps the lab's LD_*."""
    cells = {name: value for name, value in env.items() if not name.startswith("LD_")}
    labs = {name: value for name, value in os.environ.items() if name.startswith("LD_")}
    return cells | labs | PLAIN_ENV


def _echoes(perf: subprocess.Popen[bytes]) -> bool:
    assert perf.stdin
    assert perf.stdout
    with contextlib.suppress(BrokenPipeError):
        perf.stdin.write(b"\0")
    poller = select.poll()
    poller.register(perf.stdout, select.POLLIN)
    if not poller.poll(_PATIENCE_S * 1000):
        raise subprocess.TimeoutExpired(perf.args, _PATIENCE_S)
    return perf.stdout.read(1) == b"\0"
