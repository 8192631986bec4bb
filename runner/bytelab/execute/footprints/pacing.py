"""Tells a command that runs for a set time from one that does a set amount of work.

It is run untimed, and kept stopped for much of that run. Set work takes the same CPU time as ever,
and waits as often. A command that runs until a deadline, or that picks its number of iterations
from the clock as benchmark harnesses do, does far less, and its wall time is not its speed.
"""

import contextlib
import signal
import time
from collections.abc import Callable
from dataclasses import replace
from functools import partial

from bytelab.execute.footprints.pinning import on_one_cpu
from bytelab.execute.processes import tree
from bytelab.execute.processes.failures import NoResult, require_success
from bytelab.execute.processes.launch import Launch, Outcome
from bytelab.execute.processes.running import Running

_LEAST_CPU_NS = 20_000_000  # below this, starting the program outweighs what it does
_RUNNING_S = 0.002  # for which a held command runs between two stops
_SHARE = 0.3  # of its usual pace, at which a held command runs
_HELD_FOR = 2  # times its usual wall time; whatever paces itself has ended or chosen by then
_SHRUNK = 0.8  # of its usual CPU time; set work takes 1.05 to 1.15, as its caches are colder
_LEAST_WAIT_NS, _LEAST_SLEEPS = 100_000_000, 20
_FEWER_SLEEPS, _LONGER = 0.7, 1.2  # set work would sleep as often, and take 1.5 times as long
_CONFIRMATIONS = 2
# On a shared core, set work can take half as long again for a second or so. A shrinking that small
# must last for longer than that, or through this many confirmations.
_CLEARLY_SHRUNK, _NOISE_LASTS_NS, _MOST_CONFIRMATIONS = 0.45, 3 * 10**9, 12

Start = Callable[[Launch], Running]  # raises NoResult


def paces_itself(launch: Launch, watched: Outcome, start: Start) -> bool:
    """Whether a command does less work when it is held back. A run that fails shows nothing."""
    with contextlib.suppress(NoResult):
        return _computes_less(launch, watched, start) or _waits_less(launch, watched, start)
    return False


def runs_to_tell(watched: Outcome) -> float:
    """About how many times its usual time `paces_itself` takes, if the command does set work."""
    held = 1 + _HELD_FOR * (1 - _SHARE) if _cpu_ns(watched) >= _LEAST_CPU_NS else 0
    return held + (2.5 if _waits_often(watched) else 0)  # a plain run and a paused one


def _computes_less(launch: Launch, watched: Outcome, start: Start) -> bool:
    """Whether a held run takes less CPU time. Watching costs some, so plain runs must agree."""
    usual_ns, held_ns = _cpu_ns(watched), 0
    hold = partial(_hold_back, for_ns=_HELD_FOR * watched.wall_ns, cpus=usual_ns / watched.wall_ns)
    until = time.monotonic_ns() + _NOISE_LASTS_NS
    if watched.serial:  # CPUs differ in their speed, and a stopped process may wake on another
        launch = on_one_cpu(launch, launch.stages[0].cpus[0])
    for done in range(_MOST_CONFIRMATIONS):
        is_clear = held_ns < _CLEARLY_SHRUNK * usual_ns or time.monotonic_ns() > until
        if done >= _CONFIRMATIONS and is_clear:
            break
        if usual_ns < _LEAST_CPU_NS:
            return False
        held_ns = max(held_ns, _cpu_ns(_run(launch, start, hold)))
        if held_ns > _SHRUNK * usual_ns:
            return False
        usual_ns = min(usual_ns, _cpu_ns(_run(launch, start)))
        if held_ns > _SHRUNK * usual_ns:
            return False
    return True


def _waits_less(launch: Launch, watched: Outcome, start: Start) -> bool:
    """Whether a command that mostly waits, as a slow server's client does, waits less if paused."""
    if not _waits_often(watched):
        return False
    for _ in range(_CONFIRMATIONS):
        plain = _run(launch, start)
        if plain.sleeps < _LEAST_SLEEPS:
            return False
        paused = _run(launch, start, partial(_pause_for_half, of_ns=plain.wall_ns))
        if paused.sleeps > _FEWER_SLEEPS * plain.sleeps or paused.wall_ns > _LONGER * plain.wall_ns:
            return False
    return True


def _waits_often(watched: Outcome) -> bool:
    """A watched run's own sleeps are known only roughly, so half the least number will do."""
    waits = watched.wall_ns >= max(_LEAST_WAIT_NS, 2 * _cpu_ns(watched))
    return waits and watched.sleeps - watched.stops >= _LEAST_SLEEPS / 2


def _cpu_ns(outcome: Outcome) -> int:
    return outcome.user_ns + outcome.system_ns


def _run(launch: Launch, start: Start, hinder: Callable[[Running], None] | None = None) -> Outcome:
    with launch.setting(), contextlib.closing(start(replace(launch, paused=True))) as running:
        if hinder:
            hinder(running)
        running.wait()
    require_success(running.outcome, launch.ignore_failure)
    return running.outcome


def _hold_back(running: Running, for_ns: int, cpus: float) -> None:
    """Slows a command to a share of its pace, by stopping and continuing it.

    On a busy machine a process that has slept gets more than its share, so CPU time counts too.
    """
    until, used = time.monotonic_ns() + for_ns, dict[int, int]()
    while (began := time.monotonic_ns()) < until and not running.has_ended(_RUNNING_S):
        stopped = tree.send(tree.descendants(running.keeper.pid), signal.SIGSTOP)
        ran_ns, before, used = time.monotonic_ns() - began, used, tree.cpu_ns(stopped)
        cpu_ns = sum(ns - before.get(pid, 0) for pid, ns in used.items())
        stretch_ns = min(max(ran_ns, cpu_ns / cpus) / _SHARE, until - began)
        time.sleep(max(stretch_ns - ran_ns, 0) / 1e9)
        tree.send(stopped, signal.SIGCONT)


def _pause_for_half(running: Running, of_ns: int) -> None:
    """Stops a command for half its usual time, late enough for it to have set its deadline."""
    if not running.has_ended(0.4 * of_ns / 1e9):
        stopped = tree.send(tree.descendants(running.keeper.pid), signal.SIGSTOP)
        time.sleep(0.5 * of_ns / 1e9)
        tree.send(stopped, signal.SIGCONT)
