"""A pipeline to start, and how it ended."""

import contextlib
import os
from collections.abc import Callable
from dataclasses import dataclass, field

from bytelab.execute.processes.trace import Trace

MAX_OUTPUT = 64 << 20  # of one stream, before the trial counts as flooding


@dataclass(frozen=True)
class Stage:
    name: str  # what messages call it
    argv: list[str]
    cpus: list[int]  # the stage starts on the first of these
    env: dict[str, str] = field(default_factory=dict)  # beyond the launch's
    lead: int = 0  # how many words of `argv` precede its program: a loader or an interpreter


@dataclass(frozen=True)
class Launch:
    stages: list[Stage]
    env: dict[str, str]
    cwd: str | None
    timeout_s: float
    reports: bool = False  # give each stage a descriptor for records, in $BYTELAB_REPORT_FD
    capture_stdout: bool = False  # of the last stage; otherwise it goes to /dev/null
    turns: bool = False  # give the stages a socket on which to ask for turns, in $BYTELAB_TURN_FD
    stdin: str = os.devnull
    drain_stdout: bool = False  # the last stage writes to a pipe, whose bytes are thrown away
    lasting: bool = False  # what the stages leave running stays until the pipeline is closed
    ignore_failure: bool = False
    watched: bool = False  # its outcome gets a trace, and its time means nothing
    glanced_at: bool = False  # little depends on the trace of this set-up, so it may be cut short
    tallied: bool = False  # its system calls are counted, and its time means nothing
    tally_ms: int = 500  # of the keeper's CPU time, after which a tallied run goes on uncounted
    fence: list[str] = field(default_factory=list)  # for a watched build; see order.h
    paused: bool = False  # being stopped and continued does not spoil it
    keeper_cpu: int | None = None  # where the keeper runs, unless it has to drain a pipe
    own_session: bool = False  # without the terminal, so that a prompt fails and does not hang
    events: str = ""  # the hardware events to count; see tools/keeper/counters.h
    # The executor enters this around every run: what must precede the run, and end after it.
    setting: Callable[[], contextlib.AbstractContextManager[object]] = contextlib.nullcontext


@dataclass
class Exit:
    """How one stage ended."""

    name: str
    pid: int = 0
    code: int = 0  # negative for a signal
    ended_ns: int = 0  # since the launch; 0 if it had to be killed
    stdout: bytearray = field(default_factory=bytearray)
    stderr: bytearray = field(default_factory=bytearray)
    report: bytearray = field(default_factory=bytearray)
    start_errno: int = 0


@dataclass
class Outcome:
    exits: list[Exit]
    timeout_s: float
    timed_out: bool = False
    flooded: bool = False
    began_ns: int = 0  # on CLOCK_MONOTONIC
    user_ns: int = 0  # of the whole process tree
    system_ns: int = 0
    peak_rss_bytes: int = 0  # the sum, over its stages, of each one's largest process
    sleeps: int = 0  # voluntary context switches
    stops: int = 0  # those of `sleeps` that being watched or tallied caused
    faults: int = 0  # page faults, minor and major
    # Of a tallied run, by system call number, from each stage's exec on. Empty without ptrace.
    calls: dict[int, int] = field(default_factory=dict)
    calls_complete: bool = False  # every call of the run is in `calls`
    serial: bool = False  # a watched run had work for one CPU at a time (tools/keeper/serial.c)
    wrote: bool = False  # the last stage wrote something to a stdout that was drained
    left: list[str] = field(default_factory=list)  # processes that outlived the stages
    launch_ns: int = 0  # how long it took to start, which only the machine decides
    trace: Trace | None = None  # of a watched run
    notes: bytearray = field(default_factory=bytearray)  # the keeper's, from which `trace` is read
    preemptions: int = 0  # involuntary context switches
    counters: list[list[int]] = field(default_factory=list)  # the keeper's line for each event

    @property
    def wall_ns(self) -> int:
        return max(stage.ended_ns for stage in self.exits)
