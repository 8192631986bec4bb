"""Watches what else keeps this machine busy: other programs, the hypervisor, and throttling."""

import contextlib
import os
import re
import time
from collections import defaultdict
from collections.abc import Collection
from dataclasses import dataclass

from bytelab.host import sysfs
from bytelab.host.placement import NoSuchPlacement, Placer
from bytelab.host.topology import threads_of_cores
from bytelab.restrictions.cgroups import throttled_ns
from bytelab_analysis.decisions.quality import is_busy
from bytelab_analysis.model import Load, Plan

_TICK_S = 1 / os.sysconf("SC_CLK_TCK")
_LAST_CPU = 36  # among the fields of /proc/PID/stat that follow the name


@dataclass(frozen=True)
class _Reading:
    """Running totals, in seconds but for the events."""

    clock: float
    idle: float
    steal: float
    ours: float
    busy_elsewhere: float  # of the CPUs that are not watched
    throttled: float
    thermal_events: int


class LoadWatch:
    """It reads totals when asked and has no thread, so it disturbs no trial.

    Work on a CPU's SMT sibling counts as work on that CPU, since it takes from the same core.
    """

    def __init__(self, cpus: Collection[int] = ()) -> None:
        own = set(cpus) or os.sched_getaffinity(0)
        self._count, self._cpus = len(own), own | (threads_of_cores(own) & _ticks().keys())
        self._start = self._read()
        self._ours_elsewhere = 0.0

    def lab_ran(self, cpu: int, seconds: float) -> None:
        """The lab's time on a CPU that is not watched explains none of the watched ones' load."""
        if cpu not in self._cpus:
            self._ours_elsewhere += seconds

    def so_far(self, *, at_worst: bool = False) -> Load:
        """Empty where /proc does not tell.

        `at_worst` puts as much of the lab's time on the other CPUs as they have room for.
        """
        start, end = self._start, self._read()
        if not (start and end):
            return {}
        seconds = end.clock - start.clock
        capacity, steal = seconds * len(self._cpus), end.steal - start.steal
        ours = end.ours - start.ours
        elsewhere = ours if at_worst else min(ours, self._ours_elsewhere)
        ours_here = ours - min(elsewhere, end.busy_elsewhere - start.busy_elsewhere)
        others = capacity - (end.idle - start.idle) - steal - ours_here
        return {
            "seconds": round(seconds, 3),
            "cpus": self._count,
            "other_cpus": round(min(max(others, 0) / seconds, self._count), 3),
            "steal": round(min(steal / seconds / self._count, 1), 4),
            "throttled": round(min((end.throttled - start.throttled) / seconds, 1), 4),
            "thermal_events": end.thermal_events - start.thermal_events,
        }

    def _read(self) -> _Reading | None:
        ticks, clock = _ticks(), time.monotonic()
        rows = [ticks.pop(cpu, []) for cpu in self._cpus]
        if not all(len(row) > 7 and any(row) for row in rows):
            return None
        counts = (
            sysfs.read_int(f"/sys/devices/system/cpu/cpu{cpu}/thermal_throttle/core_throttle_count")
            for cpu in self._cpus
        )
        return _Reading(
            clock,
            idle=sum(row[3] + row[4] for row in rows) * _TICK_S,  # waiting for I/O is idle too
            steal=sum(row[7] for row in rows) * _TICK_S,
            ours=_own_cpu_seconds(),
            busy_elsewhere=sum(sum(row[:3]) for row in ticks.values()) * _TICK_S,
            throttled=max(throttled_ns().values(), default=0) / 1e9,
            thermal_events=sum(filter(None, counts)),
        )


class TrialWatch:
    """Watches the CPUs that a plan's trials use, so that idle ones do not average their load away.

    It watches three sets, and reports on the widest that is busy: all that the trials can reach,
    those on which they are pinned or started, and the first two, which most of them use.
    """

    def __init__(self, plan: Plan) -> None:
        placer = Placer.for_this_process(plan.cpus)
        reach: set[int] = set()
        pinned: set[int] = set()
        starts: set[int] = set()
        kinds = {(c.placement, len(c.command), c.min_cpus, c.is_users): c for c in plan.cells}
        for cell in kinds.values():
            with contextlib.suppress(NoSuchPlacement):
                for cpus in placer.for_cell(cell, len(cell.command)):
                    reach.update(cpus)
                    starts.add(cpus[0])
                    if cell.placement != "free":
                        pinned.update(cpus)
                    elif cell.is_users:
                        pinned.update(placer.for_pairs)
        first = starts & set(placer.pool[:2]) or starts
        sets = map(frozenset, [reach, pinned | starts, first] if reach else [plan.cpus])
        self.began, self._noted = time.monotonic(), time.process_time()
        self._watches = [LoadWatch(cpus) for cpus in dict.fromkeys(sets)]

    def note_the_lab(self) -> None:
        """Charges the lab's own time since the last note to the CPU that it is on now.

        The kernel keeps no times by CPU for a process, so this is called between trials.
        """
        before, self._noted = self._noted, time.process_time()
        if fields := sysfs.read_stat(os.getpid()):
            for watch in self._watches:
                watch.lab_ran(int(fields[_LAST_CPU]), self._noted - before)

    def so_far(self, *, at_worst: bool = False) -> Load:
        loads = []
        for watch in self._watches:
            self.note_the_lab()  # a large machine's /proc takes as long to read as a brief look
            loads.append(watch.so_far(at_worst=at_worst))
        return next(filter(is_busy, loads), loads[0])


def combine(earlier: Load, later: Load) -> Load:
    """The load over both sittings of a resumed run."""
    before, after = earlier.get("seconds", 0), later.get("seconds", 0)
    if not (before and after):
        return later or earlier

    def mean(first: float, second: float) -> float:
        return round((first * before + second * after) / (before + after), 4)

    # The sittings may have reported on different numbers of CPUs.
    others = earlier.get("other_cpus", 0) * later["cpus"] / (earlier.get("cpus") or later["cpus"])
    return {
        "seconds": round(before + after, 3),
        "cpus": later["cpus"],
        "other_cpus": mean(others, later["other_cpus"]),
        "steal": mean(earlier.get("steal", 0), later["steal"]),
        "throttled": mean(earlier.get("throttled", 0), later["throttled"]),
        "thermal_events": earlier.get("thermal_events", 0) + later["thermal_events"],
    }


def _ticks() -> dict[int, list[int]]:
    lines = re.findall(r"^cpu(\d+) (.*)", sysfs.read("/proc/stat") or "", re.MULTILINE)
    return {int(cpu): [int(n) for n in line.split()] for cpu, line in lines}


def _own_cpu_seconds() -> float:
    """Of the lab and all its descendants, living or reaped."""
    ticks: dict[int, int] = {}
    children: dict[int, list[int]] = defaultdict(list)
    pids = [int(name) for name in os.listdir("/proc") if name.isdigit()]
    for pid in dict.fromkeys([os.getpid(), *pids]):  # the lab first, before this search costs it
        if fields := sysfs.read_stat(pid):
            children[int(fields[1])].append(pid)
            ticks[pid] = sum(map(int, fields[11:15]))
    family = [os.getpid()]
    for pid in family:
        family += children.pop(pid, [])
    return sum(ticks.get(pid, 0) for pid in family) * _TICK_S
