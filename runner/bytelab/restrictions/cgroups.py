"""The limits on CPU time and memory of the lab's cgroup, and of those above it."""

import functools
import math
import os
import re
import shlex
from dataclasses import dataclass
from pathlib import Path

from bytelab.host.sysfs import read, read_fields, read_int

ROOT, MEMBERSHIP = Path("/sys/fs/cgroup"), Path("/proc/self/cgroup")
_MORE_MEMORY = "a higher memory limit"


@dataclass(frozen=True)
class Quota:
    file: Path  # cpu.max, or cpu.cfs_quota_us in version 1
    allowed_us: int  # of CPU time in each period
    period_us: int

    @property
    def cpus(self) -> float:
        return self.allowed_us / self.period_us

    def used_us(self) -> int:
        """A running total, of every process that shares this quota."""
        found = re.search(r"^usage_usec (\d+)", read(self.file.with_name("cpu.stat")) or "")
        return int(found[1]) if found else (read_int(self.file.parent / "cpuacct.usage") or 0) >> 10


@functools.cache
def folders(controller: str) -> list[Path]:
    """The lab's cgroup and those above it, as far as they can be seen, the innermost first."""
    found = []
    for line in (read(MEMBERSHIP) or "").splitlines():
        _, controllers, name = line.split(":", 2)
        if not controllers or controller in controllers.split(","):
            group = Path(name.lstrip("/"))
            found += [ROOT / controllers / folder for folder in (group, *group.parents)]
    return [folder for folder in found if folder.is_dir()]


def quotas() -> list[Quota]:
    """The tightest comes first."""
    found = []
    for folder in folders("cpu"):
        allowed, _, period = (read(file := folder / "cpu.max") or "").partition(" ")
        if not allowed and (allowed := read(file := folder / "cpu.cfs_quota_us") or "").isdigit():
            period = read(folder / "cpu.cfs_period_us") or ""
        if allowed.isdigit() and period.isdigit():
            found.append(Quota(file, int(allowed), int(period)))
    return sorted(found, key=lambda quota: quota.cpus)


def throttled_ns() -> dict[Path, int]:
    """Running totals of the time for which tasks were held back, by the file that tells each.

    From Linux 6.6, cpu.stat.local also counts the quotas that a container cannot see.
    """
    files = [quota.file.with_name("cpu.stat") for quota in quotas()]
    files += [folder / "cpu.stat.local" for folder in folders("cpu")]
    return {
        file: int(found[2]) * (1000 if found[1] == "usec" else 1)
        for file in files
        if (found := re.search(r"^throttled_(usec|time) (\d+)", read(file) or "", re.MULTILINE))
    }


def describe_quota() -> str:
    if not (found := quotas()):
        return "a CPU quota outside this container"
    return f"a quota of {found[0].cpus:.3g} CPU{'' if found[0].cpus == 1 else 's'}"


def quota_remedy() -> str:
    files = [quota.file for quota in quotas()]
    return _lift(files, "--cpuset-cpus in place of a CPU limit")


def cpus_at_once() -> int:
    """How many CPUs the lab can keep busy. The affinity mask alone does not show a quota."""
    return min([len(os.sched_getaffinity(0)), *(math.ceil(quota.cpus) for quota in quotas())])


def memory_limits() -> dict[Path, int]:
    """Bytes by file, for the limits that are below the machine's memory. memory.high slows too."""
    names = ("memory.max", "memory.high", "memory.limit_in_bytes")
    files = (folder / name for folder in folders("memory") for name in names)
    total = _meminfo("MemTotal")
    return {file: limit for file in files if (limit := read_int(file) or total) < total}


def available_memory() -> int:
    """In bytes, as `available_memory` in workloads/common/memory.c."""
    return min([_meminfo("MemAvailable"), *_memory_left().values()])


def memory_remedy() -> str:
    """Names the tightest limit, as a workload does when it skips."""
    left = _memory_left()
    if not left or min(left.values()) >= _meminfo("MemAvailable"):
        return "free some"
    return _lift([min(left, key=left.__getitem__)], _MORE_MEMORY)


def killing_limit() -> str:
    """Names a memory limit for which the kernel has killed processes, with its remedy; or none."""
    for file, limit in memory_limits().items():
        events = "memory.events" if _is_second_version(file) else "memory.oom_control"
        killed = re.search(r"^oom_kill [1-9]", read(file.with_name(events)) or "", re.MULTILINE)
        if killed and file.name != "memory.high":
            return f"a cgroup ran out of its {limit >> 20:,} MiB; {_lift([file], _MORE_MEMORY)}"
    return ""


def describe_limits() -> dict[str, float]:
    """For a manifest. A machine without limits gets no entry, and so equals its earlier runs."""
    found: dict[str, float] = {}
    if rationed := quotas():
        found["cpu_quota"] = round(rationed[0].cpus, 3)
    if limits := memory_limits():
        found["memory_limit_mib"] = min(limits.values()) >> 20
    return found


def _memory_left() -> dict[Path, int]:
    """The page cache would be reclaimed, but not what the processes of a group hold."""

    def held(file: Path) -> int:
        stat = read(file.with_name("memory.stat")) or ""
        return sum(map(int, re.findall(r"^(?:anon|total_rss) (\d+)", stat, re.MULTILINE)))

    return {file: max(limit - held(file), 0) for file, limit in memory_limits().items()}


def _meminfo(name: str) -> int:
    return int(read_fields("/proc/meminfo").get(name, "0").split()[0]) << 10


def _lift(files: list[Path], in_container: str) -> str:
    """The true root has no limits, so one that seems to be on the root is a container's."""
    if not files or any(file.parents[not _is_second_version(file)] == ROOT for file in files):
        return f"start the container with {in_container}"
    value = "max" if _is_second_version(files[0]) else "-1"
    return f"run `echo {value} | sudo tee {shlex.join(map(str, files))}`"


def _is_second_version(file: Path) -> bool:
    """Version 1 has a folder for each controller under ROOT, and other names for its limits."""
    return file.suffix in (".max", ".high")
