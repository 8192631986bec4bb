"""Chooses the machine that guests get: their CPUs, their memory, and KVM or emulation."""

import os
import sys
import time
from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace

from bytelab.host.placement import PLACEMENTS, NoSuchPlacement, Placer
from bytelab.host.sysfs import read_fields
from bytelab.kernels.catalogue import Kernel, require_x86
from bytelab.restrictions.cgroups import memory_limits
from bytelab.run.session import Session
from bytelab.targets.guest.qemu import Machine
from bytelab.targets.guest.trial_boot import why_kvm_fails, why_kvm_is_closed
from bytelab_analysis.errors import InputError
from bytelab_analysis.modes import COUNTED, EMULATED, KVM, Mode
from bytelab_analysis.units import size_or_none

_MAX_VCPUS = 16
_MAX_EMULATED_VCPUS = 4
_DEFAULT_MEMORY_MIB = 3000
_COUNTED_MEMORY_MIB = 1500
_MIN_MEMORY_MIB = 640  # with less than 512 MiB to use, Linux turns THP off
_TRIAL_BOOTS_IN_A_BOOT = 20  # at most; a whole boot also starts Python over 9p
_HANGING_MEMORY_MIB = 2048  # the microvm machine is reported not to boot with exactly this


def choose_machine(kernel: Kernel, asked: Mode | None, session: Session) -> Machine:
    """A timed guest runs in the mode asked for; with none, under KVM if that works here."""
    require_x86()
    placer = session.executor.placer
    machine = Machine(KVM, choose_cpus(placer), _memory_mib())
    if asked is not EMULATED:
        began = time.monotonic()
        problem = why_no_kvm(lambda: kernel, insistent=bool(asked))
        if not problem:
            slow_host_s = _TRIAL_BOOTS_IN_A_BOOT * (time.monotonic() - began)
            return replace(machine, boot_limit_s=max(machine.boot_limit_s, slow_host_s))
        if asked:
            raise InputError(f"--accel kvm: {problem}. Without KVM, use --accel tcg or count")
        print(
            f"warning: {problem}. So guests are EMULATED: the work is shrunk to suit, and its "
            "timings describe the emulator: they get no verdict.",
            file=sys.stderr,
        )
    return replace(machine, mode=EMULATED, cpus=placer.pool[:_MAX_EMULATED_VCPUS])


def why_no_kvm(kernel: Callable[[], Kernel], insistent: bool) -> str | None:
    """Boots a trial guest. The kernel, which may need a build, is asked for if /dev/kvm opens."""
    if closed := why_kvm_is_closed():
        return closed
    machine = Machine(KVM, Placer.for_this_process([]).pool[:2], _MIN_MEMORY_MIB)
    return why_kvm_fails(kernel(), machine, insistent)


def counting_machine() -> Machine:
    """A counted guest gets one vCPU on every host: with two, their turns would decide counts."""
    require_x86()
    return Machine(COUNTED, [0], _memory_given() or _COUNTED_MEMORY_MIB)


def choose_cpus(placer: Placer) -> list[int]:
    """The CPUs that `auto` hands out first, and those of every placement that the host offers.

    On a large host the first alone would all be separate cores of one L3.
    """
    named: list[int] = []
    for placement in PLACEMENTS:
        with suppress(NoSuchPlacement):
            named += [cpus[0] for cpus in placer.place(placement, 2)]
    wanted = list(dict.fromkeys(named + placer.pool))[:_MAX_VCPUS]
    return [cpu for cpu in dict.fromkeys(placer.pool + named) if cpu in wanted]


def _memory_mib() -> int:
    host_mib = int(read_fields("/proc/meminfo")["MemTotal"].split()[0]) >> 10
    host_mib = min([host_mib, *(limit >> 20 for limit in memory_limits().values())])
    fitting = max(_MIN_MEMORY_MIB, min(_DEFAULT_MEMORY_MIB, host_mib // 2))
    return _memory_given() or _bootable(fitting)


def _memory_given() -> int | None:
    if not (given := os.environ.get("BYTELAB_GUEST_MEMORY")):
        return None
    mib = (size_or_none(given) or 0) >> 20
    if mib < _MIN_MEMORY_MIB:
        raise InputError(f"BYTELAB_GUEST_MEMORY is {given}; give {_MIN_MEMORY_MIB}M or more")
    return _bootable(mib)


def _bootable(mib: int) -> int:
    return mib + 2 if mib == _HANGING_MEMORY_MIB else mib
