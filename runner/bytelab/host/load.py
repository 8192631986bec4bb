"""Watches what else keeps this machine busy: other programs, the hypervisor, and throttling."""

import contextlib
import os
import re
import time
from collections import defaultdict
from collections.abc import Collection
from dataclasses import dataclass
from pathlib import Path

from bytelab.host.placement import NoSuchPlacement, Placer
from bytelab_analysis.decisions.quality import is_busy
from bytelab_analysis.model import Load, Plan

_TICK_S = 1 / os.sysconf("SC_CLK_TCK")


@dataclass(frozen=True)
class _Reading:
    """Running totals, in seconds but for the events."""

    clock: float
    idle: float
    steal: float
    ours: float
    throttled: float
    thermal_events: int


class LoadWatch:
    """It reads totals when asked and has no thread, so it disturbs no trial."""

    def __init__(self, cpus: Collection[int] = ()) -> None:
        self._cpus = set(cpus) or os.sched_getaffinity(0)
        self._start = self._read()

    def so_far(self) -> Load:
        """Empty where /proc does not tell."""
        start, end = self._start, self._read()
        if not (start and end):
            return {}
        seconds = end.clock - start.clock
        capacity, steal = seconds * len(self._cpus), end.steal - start.steal
        others = capacity - (end.idle - start.idle) - steal - (end.ours - start.ours)
        return {
            "seconds": round(seconds, 3),
            "cpus": len(self._cpus),
            "other_cpus": round(max(others, 0) / seconds, 3),
            "steal": round(min(steal / capacity, 1), 4),
            "throttled": round(min((end.throttled - start.throttled) / seconds, 1), 4),
            "thermal_events": end.thermal_events - start.thermal_events,
        }

    def _read(self) -> _Reading | None:
        lines = dict(re.findall(r"^cpu(\d+) (.*)", _text(Path("/proc/stat")), re.MULTILINE))
        clock = time.monotonic()
        rows = [[int(n) for n in lines.get(str(cpu), "").split()] for cpu in self._cpus]
        if not all(len(row) > 7 and any(row) for row in rows):
            return None
        counts = (
            _text(Path(f"/sys/devices/system/cpu/cpu{cpu}/thermal_throttle/core_throttle_count"))
            for cpu in self._cpus
        )
        return _Reading(
            clock,
            idle=sum(row[3] + row[4] for row in rows) * _TICK_S,  # waiting for I/O is idle too
            steal=sum(row[7] for row in rows) * _TICK_S,
            ours=_own_cpu_seconds(),
            throttled=_throttled_seconds(),
            thermal_events=sum(int(count or 0) for count in counts),
        )


class TrialWatch:
    """Watches the CPUs that a plan's trials use, so that idle ones do not average their load away.

    A stage that is free to move starts on a CPU of the lab's choosing too, and waits there.
    """

    def __init__(self, plan: Plan, placer: Placer | None = None) -> None:
        placer = placer or Placer.for_this_process(plan.cpus)
        starts: set[int] = set()
        reach: set[int] = set()
        for wanted in {(c.placement, len(c.command), c.min_cpus) for c in plan.cells}:
            with contextlib.suppress(NoSuchPlacement):
                for cpus in placer.place(*wanted):
                    starts.add(cpus[0])
                    reach.update(cpus)
        self.began = time.monotonic()
        self._reach = LoadWatch(reach or plan.cpus)
        self._starts = LoadWatch(starts) if starts != reach else None

    def so_far(self) -> Load:
        load = self._reach.so_far()
        if self._starts and not is_busy(load) and is_busy(narrow := self._starts.so_far()):
            return narrow
        return load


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


def _text(path: Path) -> str:
    with contextlib.suppress(OSError):
        return path.read_text(errors="replace")
    return ""


def _own_cpu_seconds() -> float:
    """Of the lab and all its descendants, living or reaped."""
    ticks: dict[int, int] = {}
    children: dict[int, list[int]] = defaultdict(list)
    for pid in (int(name) for name in os.listdir("/proc") if name.isdigit()):
        if fields := _text(Path(f"/proc/{pid}/stat")).rpartition(")")[2].split():
            children[int(fields[1])].append(pid)
            ticks[pid] = sum(map(int, fields[11:15]))
    family = [os.getpid()]
    for pid in family:
        family += children.pop(pid, [])
    return sum(ticks.get(pid, 0) for pid in family) * _TICK_S


def _throttled_seconds() -> float:
    """The most that the quota of the lab's cgroup, or of one above it, has held it back."""
    most = 0.0
    for line in _text(Path("/proc/self/cgroup")).splitlines():
        _, controllers, name = line.split(":", 2)
        if controllers and "cpu" not in controllers.split(","):
            continue
        group = Path(name.lstrip("/"))
        for folder in (group, *group.parents):
            stat = _text(Path("/sys/fs/cgroup", controllers, folder, "cpu.stat"))
            for unit, amount in re.findall(r"throttled_(usec|time) (\d+)", stat):
                most = max(most, int(amount) / (1e6 if unit == "usec" else 1e9))
    return most
