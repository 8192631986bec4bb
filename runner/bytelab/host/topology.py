"""The CPUs that may be used: which share a core, an L3 or a node, and which are the fast ones."""

import os
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path

from bytelab.host.sysfs import parse_cpu_list, read, read_int

_CPUS = "sys/devices/system/cpu"
# Favoured cores of one design rate a few percent above their peers; efficiency cores, far below.
_EFFICIENCY_BELOW = 0.8
_RATINGS = ("cpu_capacity", "acpi_cppc/highest_perf", "cpufreq/cpuinfo_max_freq")


@dataclass(frozen=True)
class Cpu:
    number: int
    core: int  # the lowest CPU of its core
    l3: int  # the lowest CPU that shares its last-level cache
    rating: int  # comparable within one machine; 0 where the kernel does not say
    efficiency: bool  # an E-core, or a LITTLE one
    isolated: bool  # the scheduler moves no task to it or from it
    node: int = 0  # its NUMA node


def usable_cpus() -> list[Cpu]:
    """Those of the affinity mask, and any isolated CPUs, which no default mask includes."""
    usable = allowed = os.sched_getaffinity(0)
    online = read_topology(_cpus(Path("/", _CPUS, "online")) or allowed)
    isolated = {cpu.number for cpu in online if cpu.isolated}
    if isolated and allowed == {cpu.number for cpu in online} - isolated:
        os.sched_setaffinity(0, allowed | isolated)  # the kernel leaves out what the cpuset forbids
        usable = os.sched_getaffinity(0)
        os.sched_setaffinity(0, allowed)
    return [cpu for cpu in online if cpu.number in usable]


def threads_of_cores(cpus: Iterable[int]) -> set[int]:
    """The SMT threads of these CPUs' cores, whether or not this process may use them."""
    return {thread for cpu in cpus for thread in _siblings(Path("/", _CPUS, f"cpu{cpu}"))}


def nodes_with_memory() -> list[int]:
    return _cpus(Path("/sys/devices/system/node/has_memory"))


def read_topology(allowed: Iterable[int], root: Path = Path("/")) -> list[Cpu]:
    """The allowed CPUs that are online, by number."""
    base = root / _CPUS
    wanted = set(allowed)
    online = _cpus(base / "online") or sorted(wanted)
    folders = {number: base / f"cpu{number}" for number in online}
    ratings = _ratings(folders)
    efficiency = _efficiency_cores(root, folders, ratings)
    isolated = _cpus(base / "isolated") + _cpus(root / "sys/fs/cgroup/cpuset.cpus.isolated")
    nodes = {
        number: int(path.parent.name.removeprefix("node"))
        for path in root.glob("sys/devices/system/node/node*/cpulist")
        for number in _cpus(path)
    }
    return [
        Cpu(
            number=number,
            core=min(_siblings(folder) or [number]),
            l3=min(_last_level_sharers(folder) or [0]),
            rating=ratings[number],
            efficiency=number in efficiency,
            isolated=number in isolated,
            node=nodes.get(number, 0),
        )
        for number, folder in folders.items()
        if number in wanted
    ]


def _cpus(path: Path) -> list[int]:
    try:
        return parse_cpu_list(read(path) or "")
    except ValueError:
        return []


def _siblings(folder: Path) -> list[int]:
    return _cpus(folder / "topology/thread_siblings_list")


def _last_level_sharers(folder: Path) -> list[int]:
    for cache in folder.glob("cache/index*"):
        if read_int(cache / "level") == 3:
            return _cpus(cache / "shared_cpu_list")
    return _cpus(folder / "topology/core_siblings_list")


def _ratings(folders: dict[int, Path]) -> dict[int, int]:
    """From whichever source tells the CPUs apart most finely."""
    sources = [{n: read_int(f / name) or 0 for n, f in folders.items()} for name in _RATINGS]
    complete = [source for source in sources if all(source.values())]
    return max(complete, key=lambda s: len(set(s.values())), default=dict.fromkeys(folders, 0))


def _efficiency_cores(root: Path, folders: dict[int, Path], ratings: dict[int, int]) -> set[int]:
    if named := _cpus(root / "sys/devices/cpu_atom/cpus"):
        return set(named)
    # AMD spreads CPPC ratings widely over identical cores, so a low one alone proves nothing:
    # the top frequency or the scheduler's capacity must be low as well.
    slow = {
        n for n, rating in ratings.items() if rating < _EFFICIENCY_BELOW * max(ratings.values())
    }
    confirmed: set[int] = set()
    for name in ("cpu_capacity", "cpufreq/cpuinfo_max_freq"):
        values = {n: read_int(folder / name) or 0 for n, folder in folders.items()}
        top = max(values.values(), default=0)
        confirmed |= {n for n in slow if values[n] < _EFFICIENCY_BELOW * top}
    return confirmed
