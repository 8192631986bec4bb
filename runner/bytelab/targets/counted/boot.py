"""Runs counted guests, as many at once as the host has room for: load cannot change a count."""

import json
import os
import subprocess
import tempfile
import time
from collections.abc import Callable
from contextlib import ExitStack
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import IO, Any

from bytelab.kernels.catalogue import Kernel
from bytelab.restrictions import cgroups
from bytelab.run.session import Session
from bytelab.run.target import CountListener
from bytelab.targets.counted import kept, roots
from bytelab.targets.counted.counter import Part, read_parts
from bytelab.targets.counted.files import Files
from bytelab.targets.guest.boot import GuestLost, console_tail, why_ended
from bytelab.targets.guest.protocol import CountCells, Reply
from bytelab.targets.guest.qemu import Machine, counted_command, qemu_version

_POLL_S = 0.05
_BOOT_S = 180
_SLOWDOWN = 5  # how many times a program's time limit the emulator may take over it


@dataclass(eq=False)
class Boot:
    """What one guest is to do, and, once it has ended, what came of it."""

    kernel: Kernel
    orders: CountCells
    files: Files
    ended: bool = False
    facts: Any = None  # if its orders ask for them; they come first
    results: list[Any] = field(default_factory=list)
    parts: dict[int, list[Part]] = field(default_factory=dict)
    lost: GuestLost | None = None  # if it ended before its orders were done
    recalled: bool = False  # it had been made before, and was not made again


class Boots:
    def __init__(self, machine: Machine, plugin: Path, session: Session) -> None:
        self.machine, self._plugin, self._session = machine, plugin, session
        room = cgroups.available_memory() >> 20
        self._at_once = max(1, min(cgroups.cpus_at_once(), room // machine.memory_mib))
        self._waiting: list[Boot] = []
        self._running: list[_Emulator] = []
        self._on_end: dict[Boot, Callable[[Boot], None]] = {}
        self._unrecorded: dict[str, roots.Root] = {}
        self._cells_done = 0  # by the boots that have ended
        self.on_progress: CountListener = lambda *_: None

    def add(self, boot: Boot, on_end: Callable[[Boot], None]) -> None:
        self._waiting.append(boot)
        self._on_end[boot] = on_end

    def wait_for(self, boot: Boot, facts_only: bool = False) -> None:
        """The others make progress meanwhile, and go on running afterwards."""
        self._waiting.sort(key=lambda other: other is not boot)
        try:
            while not (boot.ended or (facts_only and boot.facts)):
                self._start_more()
                self._tell_progress()
                ended = [each for each in self._running if each.collect()]
                self._running = [each for each in self._running if each not in ended]
                self._start_more()  # before the counts are read, which takes a while
                for emulator in ended:
                    self._finish(emulator)
                if not ended:
                    time.sleep(_POLL_S)
        except BaseException:
            self.close()
            raise

    def record_roots(self, run: Path) -> None:
        """Those of the boots that have started since the last call."""
        if self._unrecorded:
            roots.record_roots(run, self._unrecorded)
            self._unrecorded = {}

    def close(self) -> None:
        for emulator in self._running:
            emulator.close()

    def _start_more(self) -> None:
        while self._waiting and len(self._running) < self._at_once:
            boot = self._waiting.pop(0)
            self._running.append(_Emulator(boot, self.machine, self._plugin, self._session))
            self._unrecorded[roots.key_of(boot.orders)] = self._running[-1].root

    def _finish(self, emulator: "_Emulator") -> None:
        boot = emulator.boot
        boot.parts, boot.ended = read_parts(emulator.counts.decode().splitlines(True)), True
        self._cells_done += min(len(boot.results) + 1, len(boot.orders.cells))
        self._on_end.pop(boot)(boot)

    def _tell_progress(self) -> None:
        boots = [emulator.boot for emulator in self._running]
        left = [boot.orders.cells[len(boot.results) :] for boot in boots]
        self.on_progress(
            self._cells_done + sum(len(boot.results) for boot in boots),
            sum(map(len, left + [boot.orders.cells for boot in self._waiting])),
            [cells[0].experiment for cells in left if cells],
        )


def _write_root(boot: Boot, out: IO[bytes]) -> roots.Root:
    """A replay boots the original's, if it has that."""
    if carried := (boot.kernel.roots or {}).get(roots.key_of(boot.orders)):
        pieces, private = [path.read_bytes() for path in carried], ""
    else:
        pieces, private = roots.make_root(boot.files, boot.orders)
    out.writelines(pieces)
    out.flush()
    return roots.keep_root(pieces, private)


class _Emulator:
    """QEMU writes to files, since a pipe that was full would make the guest wait on the host."""

    def __init__(self, boot: Boot, machine: Machine, plugin: Path, session: Session) -> None:
        self.boot = boot
        self.counts = self._unread = b""
        self._done = False
        machine = replace(machine, sorts_copies=any(cell.copies for cell in boot.orders.cells))
        with ExitStack() as ours, ExitStack() as theirs:

            def temporary(owner: ExitStack) -> IO[bytes]:
                return owner.enter_context(tempfile.TemporaryFile(dir=session.scratch))

            root = temporary(theirs)
            self.root = _write_root(boot, root)
            image, counter = (
                theirs.enter_context(p.open("rb")) for p in (boot.kernel.image, plugin)
            )
            command = counted_command(boot.kernel, machine, 0, 0, 0, 0, 0)
            self._key = kept.key_of([qemu_version(), *command], (image, root, counter))
            is_replay = boot.kernel.roots is not None  # which shows nothing unless it counts
            if not is_replay and (earlier := kept.recall(self._key)):
                replies, self.counts = earlier
                self._take_replies(replies)
                boot.recalled = True
            else:
                self._console, self._replies, self._counts = (temporary(ours) for _ in range(3))
                fds = [f.fileno() for f in (image, root, counter, self._counts, self._replies)]
                self._qemu = subprocess.Popen(
                    counted_command(boot.kernel, machine, *fds),
                    stdin=subprocess.DEVNULL,
                    stdout=self._console,
                    stderr=self._console,
                    pass_fds=fds,
                    env=os.environ | session.guard.mark,
                    start_new_session=True,
                )
                ours.callback(self._qemu.wait)
                ours.callback(self._qemu.kill)
            self._resources = ours.pop_all()
        self._allow(0)

    def close(self) -> None:
        self._resources.close()

    def collect(self) -> bool:
        """Takes in what the guest has said. True once it has ended."""
        if self.boot.recalled:
            return True
        code = self._qemu.poll()
        self._take_replies(self._replies.read())
        hung = time.monotonic() > self._deadline
        if code is None and not hung and not self._done:
            return False
        self._qemu.kill()
        self._qemu.wait()
        self._counts.seek(0)
        self.counts = self._counts.read()
        if self._done:
            self._replies.seek(0)
            kept.keep(self._key, self._replies.read(), self.counts)
        elif code is None:
            cause = f"the guest did not finish a step within {self._limit_s:.0f} s"
            self.boot.lost = GuestLost("timeout", cause, console_tail(self._console))
        else:
            console = console_tail(self._console)
            self.boot.lost = GuestLost("failed", why_ended(console, code), console)
        self.close()
        return True

    def _take_replies(self, written: bytes) -> None:
        boot = self.boot
        *lines, self._unread = (self._unread + written).split(b"\n")
        for line in lines:
            reply = Reply(**json.loads(line))
            self._allow(reply.busy_s or 0)
            if reply.busy_s is not None:
                continue
            if boot.orders.inspect and not boot.facts:
                boot.facts = reply.result
            else:
                boot.results.append(reply.result)
            self._done = len(boot.results) == len(boot.orders.cells)

    def _allow(self, busy_s: float) -> None:
        self._limit_s = _BOOT_S + busy_s * _SLOWDOWN
        self._deadline = time.monotonic() + self._limit_s
