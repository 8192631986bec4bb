"""One boot of one kernel, as the host sees it. Every wait is bounded."""

import json
import os
import pickle
import re
import signal
import socket
import subprocess
import tempfile
from contextlib import ExitStack, closing, suppress
from typing import IO, Literal, TypeVar

import msgspec

from bytelab.execute.digests import sha256
from bytelab.host.sysfs import format_cpu_list, read_fields
from bytelab.kernels.catalogue import Kernel
from bytelab.privacy import scrub
from bytelab.run.session import Session
from bytelab.targets.guest import disks
from bytelab.targets.guest.monitor import START_S, Monitor
from bytelab.targets.guest.protocol import Reply, Request
from bytelab.targets.guest.qemu import Machine, Wiring, guest_command, program

T = TypeVar("T")

_EXIT_S = 5
_MAX_REPLY = 1 << 30
_CONSOLE_TAIL = 1 << 18
_PANIC = re.compile(r"Kernel panic - not syncing: (.*)")


class GuestLost(Exception):
    """The guest died or hung, and its QEMU has been ended."""

    def __init__(self, status: Literal["failed", "timeout"], cause: str, console: str) -> None:
        super().__init__(cause)
        self.status = status
        self.console = console


class Guest:
    def __init__(self, kernel: Kernel, machine: Machine, session: Session, home: list[int]) -> None:
        """QEMU starts on the host CPUs `home`, so that the guest's memory lies near them."""
        with ExitStack() as ours, ExitStack() as theirs:
            self._console = ours.enter_context(tempfile.TemporaryFile(dir=session.scratch))
            self._channel, channel = socket.socketpair()
            control, monitor = socket.socketpair()
            ours.enter_context(self._channel)
            self._monitor = ours.enter_context(closing(Monitor(control)))
            self._replies = ours.enter_context(self._channel.makefile("rb"))
            wiring = Wiring(
                kernel=theirs.enter_context(kernel.image.open("rb")).fileno(),
                script=theirs.enter_context(disks.boot_script(session.scratch)).fileno(),
                scratch=theirs.enter_context(disks.scratch_disk(session.scratch)).fileno(),
                channel=theirs.enter_context(channel).fileno(),
                monitor=theirs.enter_context(monitor).fileno(),
            )
            at_home = [program("taskset"), "--cpu-list", format_cpu_list(home)]
            self._qemu = subprocess.Popen(
                [*at_home, *guest_command(kernel, machine, wiring)],
                stdin=subprocess.DEVNULL,
                stdout=self._console,
                stderr=self._console,
                pass_fds=list(vars(wiring).values()),
                env=os.environ | session.guard.mark,
                start_new_session=True,
            )
            ours.callback(self._qemu.wait)
            ours.callback(self._qemu.kill)
            self._resources = ours.pop_all()
        try:
            self._start_pinned(machine.cpus)
        except (OSError, EOFError) as error:
            raise self._lost(error, START_S) from None

    def close(self) -> None:
        """A guest holds nothing worth a clean shutdown."""
        self._resources.close()

    def ask(self, request: Request, result: type[T], patience_s: float) -> T:
        """`patience_s` is the silence allowed beyond the time limit of a running program."""
        try:
            self._channel.settimeout(patience_s)
            self._channel.sendall(pickle.dumps(request))
        except OSError as error:
            raise self._lost(error, patience_s) from None
        return self.next_result(result, patience_s)

    def next_result(self, result: type[T], patience_s: float) -> T:
        limit = patience_s
        try:
            while True:
                self._channel.settimeout(limit)
                line = self._replies.readline(_MAX_REPLY)
                if not line.endswith(b"\n"):
                    raise EOFError
                reply = Reply(**json.loads(line))
                if reply.digest_of is not None:
                    self._channel.sendall(pickle.dumps(_digest(*reply.digest_of)))
                elif reply.busy_s is not None:
                    limit = reply.busy_s + patience_s
                else:
                    return msgspec.convert(reply.result, result)
        except (OSError, EOFError, ValueError, msgspec.MsgspecError) as error:
            raise self._lost(error, limit) from None

    def huge_page_backing(self, memory_mib: int) -> str:
        """How much of the guest's memory lies in the host's huge pages: all, some or none."""
        field = read_fields(f"/proc/{self._qemu.pid}/smaps_rollup").get("AnonHugePages")
        if field is None:
            return "unknown"
        share = int(field.split()[0]) / (memory_mib << 10)
        return "all" if share > 0.95 else "some" if share > 0.05 else "none"

    def _start_pinned(self, cpus: list[int]) -> None:
        """Pinning inside a guest pins nothing on the host, so each vCPU's thread gets a CPU."""
        vcpus, anywhere = self._monitor.vcpu_threads(), os.sched_getaffinity(0)
        for thread in os.listdir(f"/proc/{self._qemu.pid}/task"):
            with suppress(ProcessLookupError):  # QEMU's workers come and go
                os.sched_setaffinity(int(thread), anywhere)
        for thread_id, cpu in zip(vcpus, cpus, strict=True):
            os.sched_setaffinity(thread_id, {cpu})
        self._monitor.start()

    def _lost(self, error: Exception, waited_s: float) -> GuestLost:
        hung = isinstance(error, TimeoutError)
        stuck_at = []
        if hung:
            with suppress(OSError, EOFError):
                stuck_at = self._monitor.whereabouts()
        with suppress(subprocess.TimeoutExpired):
            self._qemu.wait(0 if hung else _EXIT_S)
        code = self._qemu.poll()
        console = console_tail(self._console) + "".join(f"\n{line}" for line in stuck_at)
        self.close()
        if hung:
            return GuestLost("timeout", f"the guest hung, silent for {waited_s:.0f} s", console)
        if code is None:
            return GuestLost("failed", f"the guest's answer could not be read: {error}", console)
        return GuestLost("failed", why_ended(console, code), console)


def _digest(path: str, mtime_ns: int) -> str | None:
    """The host's digest of a file, or None if the guest has made or changed that file."""
    try:
        return sha256(path) if os.stat(path).st_mtime_ns == mtime_ns else None
    except OSError:
        return None


def console_tail(console: IO[bytes]) -> str:
    size = os.fstat(console.fileno()).st_size
    tail = os.pread(console.fileno(), _CONSOLE_TAIL, max(0, size - _CONSOLE_TAIL))
    return scrub(tail.decode(errors="replace").replace("\r", "")) or "The guest printed nothing.\n"


def why_ended(console: str, code: int) -> str:
    panic = _PANIC.search(console)
    if not panic and code == -signal.SIGKILL:
        return "QEMU was ended by SIGKILL, as when the host runs out of memory"
    if not panic:
        complaint = re.search(r"^qemu-system\S*: (?!warning)(.*)", console, re.MULTILINE)
        return f"QEMU ended with status {code}" + (f": {complaint[1]}" if complaint else "")
    if "Out of memory" in panic[1] or "deadlocked on memory" in panic[1]:
        return "the guest ran out of memory; raise BYTELAB_GUEST_MEMORY"
    if "kill init" in panic[1]:
        return "the lab's agent in the guest ended"
    return f"the guest's kernel panicked: {panic[1]}"
