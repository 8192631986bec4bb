"""Follows threads through the events, adds up their time, and tells the detectors what happened."""

import os
from collections import Counter
from collections.abc import Collection
from dataclasses import dataclass, field

from bytelab.explain.accounting.account import Accounts
from bytelab.explain.accounting.activity import Direction, Process, Site, Times, Watched
from bytelab.explain.accounting.overhead import Overhead
from bytelab.explain.accounting.weights import Sampled, Unwatched, Weigher
from bytelab.explain.detectors.base import Detector
from bytelab.explain.tracing import events, syscalls
from bytelab.explain.tracing.events import CODE_REACH, real_name, shown_name
from bytelab.explain.tracing.inherited import Inherited

_TICK_NS = 10**9 // os.sysconf("SC_CLK_TCK")
_SYSCALL_INSTRUCTION = "0f05"
_USER: Sampled = ("", None)
_RETURNING: Sampled = ("entering and leaving calls", None)
_MAX_STREAMS = 64
_MAX_FILES = 1024


@dataclass
class _Thread:
    process: Process
    weigher: Weigher
    times: Times = field(default_factory=Times)
    moved_bytes: bool = False
    after_gap: bool = False
    user_wait_ns: float = 0  # asleep between two watched calls
    site: Site | None = None  # of its next call or sample
    stops: int = 0  # for samples, since its last call or gap
    running: Counter[Sampled] = field(default_factory=Counter)
    waiting: Counter[Sampled] = field(default_factory=Counter)


class Observer:
    def __init__(
        self, detectors: Collection[Detector], accounts: Accounts, inherited: Inherited
    ) -> None:
        self.status: int | None = None
        self.started = False
        self.calls = 0.0
        self.watched_calls = 0
        self.moved: Counter[Direction] = Counter()
        self.released: dict[events.ReleaseReason, str] = {}  # the first program of each kind
        self.met: set[str] = set()  # things that limit what can be seen, or tried
        self.files_written: set[str] = set()
        self._detectors, self._accounts = detectors, accounts
        self._inherited = inherited
        self._overhead = Overhead()
        self._threads: dict[int, _Thread] = {}
        self._processes: dict[int, Process] = {}

    def see(self, event: events.Event) -> None:
        if isinstance(event, events.Born):
            return self._born(event)
        if isinstance(event, events.Status):
            self.status = event.status
            return None
        thread = self._threads[event.tid]
        process = thread.process
        match event:
            case events.Call():
                self._called(event, thread)
            case events.Running():
                self._sampled(event, thread)
            case events.Waiting():
                thread.waiting[event.name, _lasting(event.file)] += event.ns
            case events.Gap():
                self._gap(event, thread)
            case events.Maps():
                process.mappings = event.mappings
            case events.Stack():
                thread.site = Site(process.executable, process.mappings, event)
            case events.Stall():
                process.stalled_ns += event.ns
                for detector in self._detectors:
                    detector.stalled(process, event)
            case events.Unasked():
                self.met.add("unasked")
            case events.Released():
                self.released.setdefault(event.reason, process.program)
            case events.Exec():
                self._exec(event, thread)
            case events.Ended():
                if event.major_faults:  # without any, it only slept because the tracer was late
                    thread.times.add("waiting", "storage", thread.user_wait_ns)
                process.faults += event.faults
                process.system_ns += (event.system_ticks + 1) * _TICK_NS
                self._leave(self._threads.pop(event.tid), event.at_ns)
        return None

    def _born(self, event: events.Born) -> None:
        if not (process := self._processes.get(event.pid)):
            process = Process(
                event.pid, event.parent, "?", "", self._overhead.clock_ns(event.at_ns)
            )
            if parent := self._processes.get(event.parent):
                process.program = process.launcher = parent.program
                process.executable, process.mappings = parent.executable, parent.mappings
            process.forked = True
        self._join(event.tid, process)

    def _join(self, tid: int, process: Process) -> None:
        self._processes[process.pid] = process
        process.threads += 1
        process.living += 1
        self._threads[tid] = _Thread(process, Weigher(self._release))

    def _leave(self, thread: _Thread, at_ns: int) -> None:
        process = thread.process
        thread.weigher.finish()
        process.absorb(thread.times, thread.moved_bytes)
        process.living -= 1
        if not process.living:
            if self._processes.get(process.pid) is process:
                del self._processes[process.pid]
            if self.started:
                account = self._accounts.close(process, self._overhead.clock_ns(at_ns))
                for detector in self._detectors:
                    detector.ended(process, account)

    def _exec(self, event: events.Exec, thread: _Thread) -> None:
        """A child that only sets up its descriptors and execs is one process, not two."""
        old = process = thread.process
        if not self.started or not old.forked or thread.moved_bytes:
            self._leave(thread, event.at_ns)
            now_ns = self._overhead.clock_ns(event.at_ns)
            process = Process(old.pid, old.parent, "", "", now_ns, old.launcher)
            self._join(event.tid, process)
        process.program, process.executable = shown_name(event.program), real_name(event.executable)
        process.forked, process.spots = False, {}
        self.started = True

    def _called(self, call: events.Call, thread: _Thread) -> None:
        overhead, site = self._overhead, thread.site
        overhead.learn(call, idle=not self.started)
        if not self.started:
            return
        began_ns = call.at_ns - call.span.wall_ns
        user = overhead.untraced(call.before, 1 + thread.stops, True, began_ns)
        real = overhead.untraced(call.span, 1, not call.instant, call.at_ns, in_call=True)
        times = thread.times
        times.add("user", "code", user.cpu_ns)
        times.add("kernel", syscalls.describe(call.name, call.file), real.cpu_ns)
        times.add("waiting", "cpu", user.queued_ns + real.queued_ns)
        thread.user_wait_ns += user.wait_ns
        if real.wait_ns:
            cached = call.name == "splice" and call.other and not call.fetched
            file = call.other if cached and call.file and call.file.kind == "file" else call.file
            times.add("waiting", syscalls.awaited(call.name, file, call.result), real.wait_ns)
        self._count(call, thread)
        thread.weigher.add(
            Watched(
                thread.process,
                call,
                site,
                thread.after_gap,
                real.cpu_ns,
                real.wait_ns,
                user_ns=user.cpu_ns,
            )
        )
        thread.site, thread.stops, thread.after_gap = None, 0, False

    def _count(self, call: events.Call, thread: _Thread) -> None:
        self.watched_calls += 1
        if self._inherited.used_by(call):
            self.met.add("inherited")
        if syscalls.creates(call.name, call.args) and call.result >= 0 and call.path:
            self._note_written(call.path)
        if call.name in syscalls.HIDING:
            self.met.add("io_uring" if "uring" in call.name else "aio")
        elif call.name in syscalls.SYNCS:
            self.met.add("sync")
        elif call.result > 0 and call.name in syscalls.READS | syscalls.WRITES | syscalls.SPLICES:
            thread.moved_bytes |= bool(call.file and call.file.kind != "other")

    def _note_written(self, path: str) -> None:
        if len(self.files_written) < _MAX_FILES:
            self.files_written.add(real_name(path))

    def _sampled(self, sample: events.Running, thread: _Thread) -> None:
        thread.stops += 1
        where: Sampled = sample.name, _lasting(sample.file)
        if not sample.name and sample.code[: 2 * CODE_REACH].endswith(_SYSCALL_INSTRUCTION):
            where = _RETURNING  # the kernel takes no interrupt on its way out, so it lands here
        elif not sample.name:
            spot = thread.process.spot(sample.ip, sample.code)
            spot.samples += 1
            spot.site = thread.site or spot.site
        elif sample.name in syscalls.SYNCS:
            self.met.add("sync")
        thread.site = None
        thread.running[where] += sample.cpu_ns

    def _gap(self, gap: events.Gap, thread: _Thread) -> None:
        """The kernel says how long the thread ran and slept, and the samples say where."""
        real = self._overhead.untraced(gap.span, thread.stops, bool(thread.waiting), gap.at_ns)
        running = +thread.running or Counter({_USER: 1})
        in_calls = Counter({k: ns for k, ns in running.items() if k not in (_USER, _RETURNING)})
        if in_calls:
            running += _scaled(in_calls, running.pop(_RETURNING, 0))
        unwatched = Unwatched(
            gap, _scaled(running, real.cpu_ns), _scaled(thread.waiting, real.wait_ns)
        )
        unwatched.user_ns = unwatched.kernel_ns.pop(_USER, 0)
        thread.times.add("user", "code", unwatched.user_ns)
        thread.times.add("waiting", "cpu", real.queued_ns)
        for (name, file), ns in unwatched.kernel_ns.items():
            thread.times.add("kernel", syscalls.describe(name, file), ns)
        for (name, file), ns in unwatched.wait_ns.items():
            thread.times.add("waiting", syscalls.awaited(name, file), ns)
        self._add_totals(thread.process, gap.reads + gap.writes, gap.read_bytes, gap.written_bytes)
        thread.weigher.add_gap(unwatched)
        thread.running, thread.waiting = Counter(), Counter()
        thread.stops, thread.after_gap = 0, True

    def _add_totals(self, process: Process, calls: float, read: float, written: float) -> None:
        self.calls += calls
        process.calls += calls
        for moved in (self.moved, process.moved):
            moved["read"] += round(read)
            moved["write"] += round(written)

    def _release(self, watched: Watched) -> None:
        process, name = watched.process, watched.call.name
        # The kernel's own counts of a gap are exact, so weights serve only where it has none.
        calls = 1 if name in syscalls.COUNTED_READS | syscalls.COUNTED_WRITES else watched.weight
        self._add_totals(process, calls, 0, 0)
        process.faults -= round(watched.call.faults * watched.weight)
        process.mapped += round(watched.mapped * watched.weight)
        for detector in self._detectors:
            detector.called(watched)
        for transfer in watched.transfers():
            moved, file = transfer.moved * calls, transfer.file
            reads = transfer.direction == "read"
            self._add_totals(process, 0, moved * reads, moved * (not reads))
            if file.kind in ("pipe", "socket") and len(process.streams) < _MAX_STREAMS:
                process.streams.add(file.identity if file.kind == "pipe" else (0, 0))
            if file.kind == "file" and not reads:
                self._note_written(file.path)
            if reads and file.kind != "file" and file.identity == self._accounts.stdin:
                self.met.add("stdin")
            for detector in self._detectors:
                detector.transferred(transfer)


def _lasting(file: events.File | None) -> events.File | None:
    """Drops the fields that change from call to call, so that samples of one file add up."""
    return file and events.File(file.kind, file.fd, file.path, file.device, file.inode)


def _scaled(samples: Counter[Sampled], total_ns: float) -> Counter[Sampled]:
    scale = total_ns / (samples.total() or 1)
    return +Counter({key: round(ns * scale) for key, ns in samples.items()})
