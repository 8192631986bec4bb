"""Where each process's wall time went, and which stage of a pipeline the others wait for."""

import contextlib
import os
from collections import Counter
from dataclasses import dataclass, field

from bytelab.explain.accounting.activity import Process, Spot, Times
from bytelab.explain.tracing.events import Mapping
from bytelab.explain.tracing.syscalls import OWN_WAITS, STREAM_WAITS

_APART = 8  # processes of one program; further ones share an account
_MAX_ACCOUNTS = 500
_CALLS_SHOWN = 8
_MUCH_MAPPED = 16 << 20
_TOTALS = (
    "cpu_ns",
    "queued_ns",
    "busy_ns",
    "calls",
    "bytes_read",
    "bytes_written",
    "bytes_mapped",
    "count",
)
_AT_WORK = 0.25  # of its time; a stage that works less is waiting like the others
_FAULT_SHARE = 0.9  # the most of what was sampled as user code that can have been page faults


@dataclass(frozen=True)
class ProcessTime:
    """One entry of `processes`. `user_ns`, `kernel_ns` and `waiting` add up to `wall_ns`."""

    pid: int
    program: str
    count: int  # of the processes that it covers
    threads: int
    wall_ns: int
    user_ns: int
    kernel_ns: int
    kernel: dict[str, int]  # by call and file
    waiting: dict[str, int]
    cpu_ns: int  # above user_ns + kernel_ns where threads ran side by side
    calls: int
    bytes_read: int
    bytes_written: int
    bytes_mapped: int  # of files, other than its libraries
    hottest: dict[str, float] = field(default_factory=dict)  # functions' shares of the user code


@dataclass
class Account:
    pid: int
    parent: int
    program: str
    executable: str
    began_ns: int
    ended_ns: int
    times: Times
    cpu_ns: int
    queued_ns: int  # of all its threads, like `cpu_ns`
    busy_ns: int  # of its busiest thread: on a CPU, or waiting for one
    threads: int
    calls: float
    bytes_read: int
    bytes_written: int
    bytes_mapped: int
    streams: set[tuple[int, int]]
    mappings: list[Mapping]
    spots: dict[int, Spot]
    count: int = 1

    @property
    def wall_ns(self) -> int:
        return self.times.total()

    def overlaps(self, other: "Account") -> bool:
        """Whether the two ran side by side for most of the shorter one's life."""
        shared_ns = min(self.ended_ns, other.ended_ns) - max(self.began_ns, other.began_ns)
        return 2 * shared_ns >= min(a.ended_ns - a.began_ns for a in (self, other))

    def merge(self, other: "Account") -> None:
        for (part, what), ns in other.times.items():
            self.times.add(part, what, ns)
        self.began_ns, self.ended_ns = min(self.began_ns, other.began_ns), other.ended_ns
        for total in _TOTALS:
            setattr(self, total, getattr(self, total) + getattr(other, total))

    def shown(self, hottest: dict[str, float]) -> ProcessTime:
        parts = {part: Counter[str]() for part in ("user", "kernel", "waiting")}
        for (part, what), ns in (+self.times).items():
            parts[part][what] = ns
        kernel = dict(parts["kernel"].most_common(_CALLS_SHOWN))
        if rest_ns := parts["kernel"].total() - sum(kernel.values()):
            kernel["other calls"] = rest_ns
        return ProcessTime(
            pid=self.pid,
            program=self.program,
            count=self.count,
            threads=self.threads,
            wall_ns=self.wall_ns,
            user_ns=parts["user"].total(),
            kernel_ns=parts["kernel"].total(),
            kernel=kernel,
            waiting=dict(parts["waiting"].most_common()),
            cpu_ns=self.cpu_ns,
            calls=round(self.calls),
            bytes_read=self.bytes_read,
            bytes_written=self.bytes_written,
            bytes_mapped=self.bytes_mapped,
            hottest=hottest,
        )


class Accounts:
    def __init__(self, fault_ns: float) -> None:
        self.all: list[Account] = []
        self.stdin = (-1, -1)
        with contextlib.suppress(OSError):
            self.stdin = os.fstat(0).st_dev, os.fstat(0).st_ino
        self._fault_ns = fault_ns
        self._by_program: dict[str, list[Account]] = {}

    def close(self, process: Process, ended_ns: int) -> Account:
        """Returns the account of this process alone."""
        self._set_faults_apart(process)
        times = _over_wall_time(process, ended_ns - process.began_ns)
        account = Account(
            process.pid,
            process.parent,
            process.program,
            process.executable,
            process.began_ns,
            max(ended_ns, process.began_ns),
            times,
            process.times.cpu_ns,
            process.times["waiting", "cpu"],
            process.busiest_thread_ns,
            process.threads,
            process.calls,
            process.moved["read"],
            process.moved["write"],
            process.mapped,
            process.streams,
            process.mappings,
            process.spots,
        )
        crowded = len(self.all) >= _MAX_ACCOUNTS and process.program not in self._by_program
        account.program = "other programs" if crowded else account.program
        alike = self._by_program.setdefault(account.program, [])
        if len(alike) < _APART:
            alike.append(account)
            self.all.append(account)
        else:
            alike[-1].merge(account)
        return account

    def _set_faults_apart(self, process: Process) -> None:
        """A sample cannot tell a page fault from the instruction that took it."""
        most_ns = min(_FAULT_SHARE * process.times.of("user"), process.system_ns)
        faults_ns = max(process.faults, 0) * self._fault_ns
        # A fault in a file maps many pages, so only the ticks tell what those cost.
        if process.mapped >= _MUCH_MAPPED:
            faults_ns = max(faults_ns, process.system_ns - process.times.of("kernel"))
        faults_ns = min(faults_ns, most_ns)
        process.times.add("user", "code", -faults_ns)
        process.times.add("kernel", "page faults", faults_ns)

    @property
    def wall_ns(self) -> int:
        """This is the wall time of the whole command."""
        if len(self.all) < 2:
            return sum(account.wall_ns for account in self.all)
        span_ns = max(a.ended_ns for a in self.all) - min(a.began_ns for a in self.all)
        return max(span_ns, *(account.wall_ns for account in self.all if account.count == 1))

    def of(self, program: str) -> list[Account]:
        return self._by_program.get(program, [])

    def beside(self, program: str) -> list[Account]:
        """Returns the program's processes, and those that ran side by side with them."""
        ours = self.of(program)
        return [a for a in self.all if a.program == program or any(map(a.overlaps, ours))]

    def bottleneck(self) -> Account | None:
        """Of the processes that a pipe or sockets join, the bottleneck has the most to do."""
        users = Counter(stream for account in self.all for stream in account.streams)
        stages = [a for a in self.all if any(users[stream] > 1 for stream in a.streams)]

        def work_ns(stage: Account) -> int:
            """A stage such as xargs or a shell's loop has its work done by children."""
            other_stages_ns = sum(other.wall_ns for other in stages if other.parent == stage.pid)
            return stage.times.own_ns + max(0, stage.times["waiting", "child"] - other_stages_ns)

        slowest = max(stages, key=work_ns, default=None)
        others = [s for s in stages if slowest and s is not slowest and s.overlaps(slowest)]
        waited = any(stage.times.of("waiting", *STREAM_WAITS) for stage in others)
        running_ns = (
            slowest.wall_ns - sum(s.times["waiting", "cpu"] for s in stages) if slowest else 0
        )
        return slowest if slowest and waited and work_ns(slowest) >= _AT_WORK * running_ns else None


def _over_wall_time(process: Process, life_ns: int) -> Times:
    """The process's times, fitted to how long it would have lived untraced.

    Its own work is known from the kernel's clocks. Its waits for others are what is left, since
    those were lengthened whenever the tracer held the others up.
    """
    times = Times(process.times)
    if process.threads == 1 or not times.of("waiting") - times.of("waiting", "cpu", "thread"):
        times.update(process.idle_waits)
    waits = {what: times.pop((part, what)) for part, what in list(times) if part == "waiting"}
    queued_ns = waits.pop("cpu", 0)
    if process.threads == 1:
        own = {what: waits.pop(what) for what in OWN_WAITS if what in waits}
        left_ns = life_ns - times.cpu_ns - queued_ns - sum(own.values())
        waits = own | {"cpu": queued_ns} | _fitted(waits, max(left_ns, process.stalled_ns))
    else:
        left_ns = max(life_ns, process.longest_thread_ns, process.busiest_thread_ns) - times.cpu_ns
        if left_ns < 0:  # threads ran side by side
            scale = 1 + left_ns / times.cpu_ns
            return Times({share: round(ns * scale) for share, ns in times.items()})
        waits.pop("thread", 0)
        waits = _fitted(waits | {"cpu": queued_ns}, left_ns)
        waits["thread"] = left_ns - sum(waits.values())
    for what, ns in waits.items():
        times.add("waiting", what, max(ns, 0))
    return times


def _fitted(waits: dict[str, int], room_ns: int) -> dict[str, int]:
    scale = min(1, max(room_ns, 0) / (sum(waits.values()) or 1))
    return {what: round(ns * scale) for what, ns in waits.items()}
