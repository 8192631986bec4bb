"""The processes of a pipeline that is running, and the CPU time that they have used."""

import contextlib
import os
import signal
import time
from collections import defaultdict

from bytelab.host.sysfs import read_stat

_LISTS_CHILDREN = os.path.exists("/proc/thread-self/children")  # CONFIG_PROC_CHILDREN


def descendants(root: int) -> list[int]:
    by_parent = None if _LISTS_CHILDREN else _children_by_parent()
    found = [root]
    for pid in found:
        found += _children(pid) if by_parent is None else by_parent[pid]
    return found[1:]


def cpu_ns(pids: list[int]) -> dict[int, int]:
    """Returns the CPU time of each process that still exists. It is exact for a stopped one."""
    used = {}
    for pid in pids:
        with contextlib.suppress(OSError):
            used[pid] = time.clock_gettime_ns(~pid << 3 | 2)  # what clock_getcpuclockid(3) gives
    return used


def send(pids: list[int], number: signal.Signals) -> list[int]:
    """Signals processes, and returns those that the signal reached."""
    reached = []
    for pid in pids:
        with contextlib.suppress(OSError):
            os.kill(pid, number)
            reached.append(pid)
    return reached


def _children(pid: int) -> list[int]:
    children: list[int] = []
    with contextlib.suppress(OSError):
        for thread in os.listdir(f"/proc/{pid}/task"):
            with open(f"/proc/{pid}/task/{thread}/children", "rb", buffering=0) as file:
                children += map(int, file.read().split())
    return children


def _children_by_parent() -> dict[int, list[int]]:
    children = defaultdict(list)
    for name in filter(str.isdigit, os.listdir("/proc")):
        if fields := read_stat(int(name)):
            children[int(fields[1])].append(int(name))
    return children
