"""Checks guests under KVM, and counting in a guest. Neither builds a kernel unless it is named."""

import os
import secrets
import threading
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass, replace
from pathlib import Path

from bytelab.doctor.verify.findings import Ended, Finding, judged
from bytelab.doctor.verify.placements import judge_placements, placed_cells
from bytelab.doctor.verify.runs import LOOP_INSTRUCTIONS, carry_out, own_cell, plan_of, work
from bytelab.doctor.verify.timing import check_turns
from bytelab.host.probe import describe_machine
from bytelab.host.sysfs import format_cpu_list, read, read_stat
from bytelab.kernels.catalogue import Kernel, comes_from_flake, find_kernel
from bytelab.kernels.needs import lacking
from bytelab.targets.guest.machine import why_no_kvm
from bytelab.targets.guest.qemu import QEMU, program
from bytelab_analysis.errors import InputError
from bytelab_analysis.model import Sample
from bytelab_analysis.modes import COUNTED, KVM

_USUAL_KERNEL = "stock"
_ONLY_WHAT_NIX_HAS = "\nmax-jobs = 0\nbuilders =\nsubstitute = false"
_BUSY_MS = 200  # of each placed cell, so that QEMU's threads can be seen meanwhile
_LOOK_S = 0.1
_PARENT, _USER_TICKS, _GUEST_TICKS = 1, 11, 40  # among the fields of a stat that follow the name
_COUNTED_LOOPS = 1_000_000
_MOST_AROUND_LOOP = 1000  # instructions between the marks, which read the clock


@dataclass(frozen=True)
class Thread:
    """One of QEMU's, as the host's /proc shows it."""

    cpus: set[int]
    ticks: int
    ran_guest: bool


def check_kvm(folder: Path, named: str | None) -> Iterator[Finding]:
    _require_tools()
    if problem := why_no_kvm(lambda: _kernel(named, counted=False), insistent=True):
        if os.access("/dev/kvm", os.R_OK | os.W_OK) and not describe_machine()["hypervisor"]:
            raise Ended("FAILED", f"{problem}, on a host that is no guest itself")
        remedy = "enable virtualisation, nested if this is a guest, and join the kvm group"
        raise Ended("not checked", f"{problem}; {remedy}")
    kernel = _kernel(named, counted=False)
    with _watching_qemu() as threads:
        run = carry_out(plan_of(placed_cells(_BUSY_MS), kernel=kernel.name, accel=KVM.name), folder)
    guest = run.manifest["targets"][kernel.name]
    cpus, inside = guest["host_cpus"], guest["cpu"]["topology"]["cpus"]
    seen = f"Linux {guest['kernel']['release']} under {guest['accel']}, with {inside} vCPUs"
    expected = f"kernel {kernel.name} under {KVM.name}, with {len(cpus)} vCPUs"
    yield judged(
        "KVM guest: boot", (guest["accel"], inside) == (KVM.name, len(cpus)), seen, expected
    )
    yield judge_pinning(threads, cpus)
    for finding in judge_placements(run.samples, cpus, in_guest=True):
        if finding.outcome != "not checked":  # the host's own finding has said what it lacks
            yield replace(finding, subject=f"KVM guest: {finding.subject}")
    yield from check_turns(folder, kernel.name, KVM.name)


def judge_pinning(threads: Sequence[Thread], cpus: Sequence[int]) -> Finding:
    subject = "KVM guest: vCPUs"
    expected = f"a thread is pinned to each of CPUs {format_cpu_list(sorted(cpus))}"
    if not threads:
        return Finding(subject, "not judged", "/proc did not show QEMU's threads", expected)
    pinned = {min(thread.cpus) for thread in threads if len(thread.cpus) == 1}
    seen = f"threads are pinned to {format_cpu_list(sorted(pinned)) or 'none'}"
    if loose := sum(thread.ran_guest and len(thread.cpus) > 1 for thread in threads):
        seen += f", and {loose} that ran the guest can move"
    return judged(subject, pinned == set(cpus) and not loose, seen, expected)


def check_counting(folder: Path, named: str | None) -> Iterator[Finding]:
    _require_tools()
    kernel = _kernel(named, counted=True)
    # The lab reuses the counts of a boot that it has made before, so no two checks are alike.
    loops = _COUNTED_LOOPS + secrets.randbelow(_COUNTED_LOOPS)
    plan = plan_of([own_cell("loop", work(loops=loops))], 1, kernel.name, COUNTED.name)
    yield judge_count(carry_out(plan, folder).samples[0], loops)


def judge_count(sample: Sample, loops: int) -> Finding:
    known, counted = LOOP_INSTRUCTIONS * loops, sample.metrics.get("user_instructions", 0)
    expected = f"{known:,} user instructions, and at most {_MOST_AROUND_LOOP:,} around the loop"
    right = 0 <= counted - known <= _MOST_AROUND_LOOP
    return judged("counted guest", right, f"{counted:,.0f}", expected)


def _require_tools() -> None:
    if os.uname().machine != "x86_64":
        raise Ended("not checked", "guests need an x86-64 host")
    try:
        for name in (QEMU, "setpriv", "mke2fs"):
            program(name)
    except InputError as error:
        raise Ended("not checked", str(error)) from error


def _kernel(named: str | None, counted: bool) -> Kernel:
    name = named or _USUAL_KERNEL
    if comes_from_flake(name):
        os.environ["NIX_CONFIG"] = os.environ.get("NIX_CONFIG", "") + _ONLY_WHAT_NIX_HAS
    try:
        kernel = find_kernel(name)
    except InputError as error:
        raise Ended("not checked", str(error)) from error
    except ChildProcessError as error:
        remedy = f"add `--kernel {name}`, and Nix builds it in some minutes"
        raise Ended("not checked", f"Nix has not built kernel '{name}'; {remedy}") from error
    if missing := lacking(kernel.options, counted):
        raise Ended("not checked", f"kernel '{name}' lacks {missing}; name another with --kernel")
    return kernel


@contextmanager
def _watching_qemu() -> Iterator[list[Thread]]:
    """Yields a list that ends up with the threads of the last QEMU, as they were near its end.

    An earlier QEMU makes the trial boot, which is not pinned.
    """
    threads: list[Thread] = []
    over = threading.Event()

    def watch() -> None:
        last = 0
        while not over.wait(_LOOK_S):
            with suppress(OSError):  # a process ended while it was being read
                for pid in _qemu_children():
                    now = [*map(_thread, Path(f"/proc/{pid}/task").iterdir())]
                    if pid != last or _ticks(now) >= _ticks(threads):
                        last, threads[:] = pid, now

    watcher = threading.Thread(target=watch)
    watcher.start()
    try:
        yield threads
    finally:
        over.set()
        watcher.join()


def _qemu_children() -> Iterator[int]:
    for pid in filter(str.isdigit, os.listdir("/proc")):
        fields = read_stat(int(pid))
        is_ours = fields and int(fields[_PARENT]) == os.getpid()
        if is_ours and "\0-accel\0" in (read(f"/proc/{pid}/cmdline") or ""):
            yield int(pid)


def _thread(task: Path) -> Thread:
    fields = (task / "stat").read_text().rpartition(")")[2].split()
    cpus = os.sched_getaffinity(int(task.name))
    return Thread(cpus, int(fields[_USER_TICKS]), int(fields[_GUEST_TICKS]) > 0)


def _ticks(threads: Sequence[Thread]) -> int:
    return sum(thread.ticks for thread in threads)
