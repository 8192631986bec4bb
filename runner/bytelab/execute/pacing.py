"""Tells a command that runs for a set time from one that does a set amount of work.

It is run untimed while it is kept stopped for two thirds of the time. Set work takes the same CPU
time as ever. A command that runs until a deadline, or that picks its number of iterations from the
clock as benchmark harnesses do, takes far less, and its wall time says nothing about its speed.
"""

import contextlib
import signal
import time
from collections.abc import Callable
from dataclasses import replace

from bytelab.execute import tree
from bytelab.execute.process import Launch, Outcome
from bytelab.execute.running import Running
from bytelab.execute.verdicts import NoResult, require_success

_LEAST_CPU_NS = 20_000_000  # below this, starting the program outweighs what it does
_RUNNING_S, _STOPPED_S = 0.002, 0.005
_HELD_FOR = 2  # times its usual wall time; whatever paces itself has ended or chosen by then
_SHRUNK = 0.72  # of its usual CPU time
_CONFIRMATIONS = 2

Start = Callable[[Launch], Running]  # raises NoResult


def paces_itself(launch: Launch, watched: Outcome, start: Start) -> bool:
    """Watching costs CPU time too, so plain runs must bear a suspicion out."""
    usual_ns = _cpu_ns(watched)
    if usual_ns < _LEAST_CPU_NS:
        return False
    held_ns = 0
    with contextlib.suppress(NoResult):
        for _ in range(_CONFIRMATIONS):
            held_ns = max(held_ns, _cpu_ns(_run(launch, start, _HELD_FOR * watched.wall_ns)))
            if held_ns > _SHRUNK * usual_ns:
                return False
            usual_ns = min(usual_ns, _cpu_ns(_run(launch, start, 0)))
            if held_ns > _SHRUNK * usual_ns or usual_ns < _LEAST_CPU_NS:
                return False
        return True
    return False


def _cpu_ns(outcome: Outcome) -> int:
    return outcome.user_ns + outcome.system_ns


def _run(launch: Launch, start: Start, held_for_ns: int) -> Outcome:
    with launch.setting(), contextlib.closing(start(replace(launch, paused=True))) as running:
        until, keeper = time.monotonic_ns() + held_for_ns, running.keeper.pid
        while time.monotonic_ns() < until and not running.has_ended(within_s=_RUNNING_S):
            stopped = tree.send(tree.descendants(keeper), signal.SIGSTOP)
            time.sleep(_STOPPED_S)
            tree.send(stopped, signal.SIGCONT)
        running.wait()
    require_success(running.outcome, launch.ignore_failure)
    return running.outcome
