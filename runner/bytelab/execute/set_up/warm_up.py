"""A cell's untimed first runs, which also show whether it skips work when nothing reads it.

GNU grep stops at the first match when its output is /dev/null, and tar reads no file. So the last
warm-up writes to a pipe. If that one was much slower than the first trial, cold caches may be why,
and a few more runs decide.
"""

import contextlib
from collections.abc import Callable
from dataclasses import replace

from bytelab.execute.processes.failures import NoResult
from bytelab.execute.processes.launch import Launch, Outcome
from bytelab.execute.timing.samples import SLOWER_INTO_PIPE
from bytelab_analysis.model import Cell, Params

_FACTOR = 1.5
_LEAST_NS = 2_000_000
_LEAST_WAIT_NS = 50_000_000
_PAIRS = 2

Execute = Callable[[Launch], Outcome]


def warm_up(cell: Cell, launch: Launch, execute: Execute, first: Outcome | None) -> Outcome | None:
    """Warms a cell up, and returns its run into a pipe if that wrote anything.

    `first` is the watched run, which counts as the first warm-up. A failure is left to the trial.
    """
    checked = cell.timer == "wall" and not launch.drain_stdout
    piped = first if checked and cell.warmup == 1 else None
    with contextlib.suppress(NoResult):
        for number in range(1 if first else 0, cell.warmup):
            if checked and number == cell.warmup - 1:
                piped = execute(replace(launch, drain_stdout=True))
            else:
                execute(launch)
    return piped if piped and piped.wrote else None


def skipped_work(piped: Outcome, timed: Outcome, launch: Launch, execute: Execute) -> Params:
    """Returns how many times longer a command takes when its output is read, if confirmed."""
    cpu_ns = [outcome.user_ns + outcome.system_ns for outcome in (piped, timed)]
    if not (_exceeds(*cpu_ns) or _exceeds(piped.wall_ns - _LEAST_WAIT_NS, timed.wall_ns)):
        return {}
    read_ns, unread_ns = piped.wall_ns, timed.wall_ns
    with contextlib.suppress(NoResult):
        for _ in range(_PAIRS):
            read_ns = min(read_ns, execute(replace(launch, drain_stdout=True)).wall_ns)
            if not _exceeds(read_ns, unread_ns):
                return {}
            unread_ns = min(unread_ns, execute(launch).wall_ns)
        return {SLOWER_INTO_PIPE: round(read_ns / unread_ns, 1)}
    return {}


def _exceeds(more_ns: int, less_ns: int) -> bool:
    return more_ns > max(less_ns * _FACTOR, less_ns + _LEAST_NS)
