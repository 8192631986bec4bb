"""Tells a command that runs for a set time from one that does a set amount of work.

It is run untimed while it is kept stopped for most of the time. Set work takes the same CPU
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
_RUNNING_S = 0.002  # at a stretch
_SHARE = 0.3  # of its usual pace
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
            held_ns = max(held_ns, _cpu_ns(_run(launch, start, like=watched)))
            if held_ns > _SHRUNK * usual_ns:
                return False
            usual_ns = min(usual_ns, _cpu_ns(_run(launch, start)))
            if held_ns > _SHRUNK * usual_ns or usual_ns < _LEAST_CPU_NS:
                return False
        return True
    return False


def _cpu_ns(outcome: Outcome) -> int:
    return outcome.user_ns + outcome.system_ns


def _run(launch: Launch, start: Start, like: Outcome | None = None) -> Outcome:
    """With `like`, it is held to a share of that run's pace."""
    with launch.setting(), contextlib.closing(start(replace(launch, paused=True))) as running:
        if like:
            _hold_back(running, _HELD_FOR * like.wall_ns, _cpu_ns(like) / like.wall_ns)
        running.wait()
    require_success(running.outcome, launch.ignore_failure)
    return running.outcome


def _hold_back(running: Running, for_ns: int, usual_cpus: float) -> None:
    """On a busy machine a process that has slept gets more than its share, so CPU time counts."""
    until, used = time.monotonic_ns() + for_ns, dict[int, int]()
    while (began := time.monotonic_ns()) < until and not running.has_ended(_RUNNING_S):
        stopped = tree.send(tree.descendants(running.keeper.pid), signal.SIGSTOP)
        ran_ns, before, used = time.monotonic_ns() - began, used, tree.cpu_ns(stopped)
        cpu_ns = sum(ns - before.get(pid, 0) for pid, ns in used.items())
        stretch_ns = min(max(ran_ns, cpu_ns / usual_cpus) / _SHARE, until - began)
        time.sleep(max(stretch_ns - ran_ns, 0) / 1e9)
        tree.send(stopped, signal.SIGCONT)
