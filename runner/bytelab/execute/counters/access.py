"""Finds out which hardware counters can be read here by trying them: settings alone do not tell."""

import contextlib
import ctypes
import errno
import fcntl
import functools
import os
import struct
import time
from collections.abc import Iterable
from dataclasses import dataclass, field
from pathlib import Path

from bytelab.host import sysfs
from bytelab.restrictions import refusals

NAMES = ("instructions", "cycles")
SWITCH = "BYTELAB_COUNTERS"  # `off` keeps the lab from using them

_DEVICES = Path("/sys/bus/event_source/devices")
_PERF_EVENT_OPEN = {"x86_64": 298, "aarch64": 241}
_GENERIC = {"instructions": 1, "cycles": 0}  # PERF_COUNT_HW_*, of PERF_TYPE_HARDWARE
_ARM = {"instructions": 0x08, "cycles": 0x11}  # INST_RETIRED and CPU_CYCLES
_ENABLE, _DISABLE, _CLOEXEC = 0x2400, 0x2401, 8
_DISABLED, _EXCLUDE_KERNEL_AND_HYPERVISOR = 1, 0b11 << 5
_REFUSALS = (errno.EACCES, errno.EPERM)
_NO_PMU = "this machine has no hardware counters"
_GET_A_PMU = "use bare metal, or a VM with a virtual PMU"


@dataclass(frozen=True)
class Event:
    name: str  # one of NAMES
    type: int  # as in perf_event_attr
    config: int
    user_only: bool = False
    pmu: str = ""  # the kind of core, on a CPU that has several
    cpus: str = ""  # those of that kind

    @property
    def scope(self) -> str:
        return "user only" if self.user_only else "user and kernel"


@dataclass(frozen=True)
class CounterAccess:
    events: tuple[Event, ...] = ()  # those that count; on a hybrid CPU, one for each kind of core
    missing: dict[str, str] = field(default_factory=dict)  # by name, why it cannot be read
    remedy: str = ""  # for what is missing, or else for the kernel's share
    switch_ns: int = 0  # what counting adds to a context switch

    @property
    def names(self) -> list[str]:
        return [name for name in NAMES if name not in self.missing]

    @property
    def user_only(self) -> bool:
        return any(event.user_only for event in self.events)

    @property
    def scope(self) -> str:
        """`user and kernel` or `user only`; empty if nothing can be read."""
        return self.events[0].scope if self.events else ""

    @property
    def reason(self) -> str:
        """Why a counter, or the kernel's share, cannot be read; empty if all can."""
        unseen = "this user may not count in the kernel" if self.user_only else ""
        return "; ".join(dict.fromkeys(self.missing.values())) or unseen


def counter_access() -> CounterAccess:
    if (found := _probe()).events and os.environ.get(SWITCH) == "off":
        return _nothing(f"{SWITCH} is off", f"unset {SWITCH}")
    return found


@functools.cache
def _probe() -> CounterAccess:
    for user_only in (False, True):
        with contextlib.suppress(PermissionError):
            return _try_events(list(wanted_events(user_only)))
    if _DEVICES.is_dir() and not (any(_DEVICES.glob("*/cpus")) or (_DEVICES / "cpu").exists()):
        return _nothing(_NO_PMU, _GET_A_PMU)  # so allowing the call would not help
    refusal = refusals.of_perf()
    return _nothing(f"perf_event_open is refused ({refusal.cause})", refusal.remedy)


def _nothing(why: str, remedy: str) -> CounterAccess:
    return CounterAccess(missing=dict.fromkeys(NAMES, why), remedy=remedy)


def wanted_events(user_only: bool) -> Iterable[Event]:
    """A hybrid CPU has a PMU for each kind of core, and a generic event opens only one of them."""
    kinds = sorted(path.parent for path in _DEVICES.glob("*/cpus"))
    for name in NAMES:
        if len(kinds) < 2:
            yield Event(name, 0, _GENERIC[name], user_only)
            continue
        for pmu in kinds:
            number, cpus = sysfs.read_int(pmu / "type") or 0, sysfs.read(pmu / "cpus") or ""
            if pmu.name.startswith("armv"):  # generic events can name it only from Linux 6.6 on
                yield Event(name, number, _ARM[name], user_only, pmu.name, cpus)
            else:
                yield Event(name, 0, number << 32 | _GENERIC[name], user_only, pmu.name, cpus)


def _try_events(wanted: list[Event]) -> CounterAccess:
    """Raises PermissionError."""
    events, problems, switch_ns = [], {}, 0
    for event in wanted:
        try:
            count, running_ns, cost_ns = try_event(event)
        except OSError as error:
            if error.errno in _REFUSALS:
                raise
            problems[event.name] = error.strerror
            continue
        if running_ns and not count:
            problems[event.name] = "it stays at 0"
            continue
        events.append(event)
        switch_ns += cost_ns
    if not events:
        details = " or ".join(dict.fromkeys(map(str, problems.values())))
        absent = details == os.strerror(errno.ENOENT)
        why = _NO_PMU + ("" if absent else f" that work ({details})")
        return _nothing(why, _GET_A_PMU)
    missing = {
        name: f"this machine's PMU does not count {name} ({problems[name]})"
        for name in problems.keys() - {event.name for event in events}
    }
    remedy = "use bare metal" if missing else refusals.ALLOW_PERF if events[0].user_only else ""
    return CounterAccess(tuple(events), missing, remedy, switch_ns)


def try_event(event: Event) -> tuple[int, int, int]:
    """Counts this thread briefly. Returns the count, the time counted, and the cost of a switch.

    Switching a counter on and off programs the PMU as a context switch does, and so traps to a
    hypervisor as often.
    """
    fd, costs = _open(event), []
    try:
        for _ in range(15):
            began = time.monotonic_ns()
            fcntl.ioctl(fd, _ENABLE)
            fcntl.ioctl(fd, _DISABLE)
            costs.append(time.monotonic_ns() - began)
        count, running_ns = struct.unpack("=QQ", os.read(fd, 16))
    finally:
        os.close(fd)
    return count, running_ns, sorted(costs)[len(costs) // 2]


def _open(event: Event) -> int:
    flags = _DISABLED | (_EXCLUDE_KERNEL_AND_HYPERVISOR if event.user_only else 0)
    with_time_running = 2
    attr = struct.pack("=IIQ16xQQ16x", event.type, 64, event.config, with_time_running, flags)
    number = _PERF_EVENT_OPEN.get(os.uname().machine, -1)
    this_thread_anywhere = map(ctypes.c_long, (0, -1, -1, _CLOEXEC))
    syscall = ctypes.CDLL(None, use_errno=True).syscall
    fd: int = syscall(
        ctypes.c_long(number), ctypes.create_string_buffer(attr), *this_thread_anywhere
    )
    if fd < 0:
        raise OSError(ctypes.get_errno(), os.strerror(ctypes.get_errno()))
    return fd
