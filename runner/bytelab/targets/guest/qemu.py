"""QEMU's command line. Files reach it as descriptors, so no path needs escaping or can leak."""

import functools
import os
import re
import shutil
import subprocess
from dataclasses import dataclass

from bytelab.install import lab
from bytelab.kernels.catalogue import Kernel
from bytelab.targets.guest.accelerators import ACCELERATORS
from bytelab_analysis.errors import InputError
from bytelab_analysis.modes import Mode

QEMU = "qemu-system-x86_64"

# A panic reboots at once, by a triple fault, and -no-reboot turns that into QEMU's exit.
_KERNEL_OPTIONS = ("panic=-1", "oops=panic", "reboot=t", "no_timer_check")
# A boot that hangs leaves nothing but what it has printed. The agent quietens a guest that is up.
_VERBOSE_BOOT = "earlyprintk=serial loglevel=7"
# The root is the host's, read-only. Init is its shell, reading a script from the first disk.
_ROOT_OPTIONS = (
    "root=/dev/root",
    "rootfstype=9p",
    "rootflags=trans=virtio,version=9p2000.L,cache=loose,msize=512000",
    "ro",
    "init=/bin/sh",
    "/dev/vda",  # with no `--` before it, since QEMU appends options of its own
)
# A counted guest's TSC counts instructions. Calibrating the APIC's timer would take most of a boot.
_COUNTED_OPTIONS = (
    *("nokaslr", "norandmaps"),
    "noreplace-smp",  # or a kernel on one CPU takes its lock prefixes out
    *("tsc_early_khz=1000000", "tsc=reliable", "nolapic_timer"),
)
# The flag promises only speed, so a QEMU that does not know how to give it can be forced to.
_FSRM = ",fsrm=on,x-force-features=on"


@dataclass(frozen=True)
class Machine:
    mode: Mode
    cpus: list[int]  # the host CPU of each vCPU
    memory_mib: int
    boot_limit_s: float = 90
    sorts_copies: bool = False  # a counted one reports the sizes of the kernel's copies


@dataclass(frozen=True)
class Wiring:
    """The descriptors that QEMU inherits."""

    kernel: int
    script: int
    scratch: int
    channel: int
    monitor: int


def program(name: str) -> str:
    """Finds a tool, even in sbin, which an ordinary user's PATH lacks."""
    if path := shutil.which(name, path=f"{lab.tool_path()}:/usr/sbin:/sbin"):
        return path
    raise InputError(f"--kernel needs {name}; install the packages listed in ci/packages/vm.txt")


@functools.cache
def qemu_version() -> str:
    banner = subprocess.run([program(QEMU), "--version"], capture_output=True, text=True).stdout
    found = re.search(r"version (\S+)", banner)
    return found[1] if found else "unknown"


def bare_command(kernel: Kernel, machine: Machine, image: int, *more_options: str) -> list[str]:
    """A machine with a console on stdout and no other device. It dies with this process."""
    accelerator = ACCELERATORS[machine.mode]
    verbosity = "quiet" if machine.mode.counted else _VERBOSE_BOOT
    options = ["console=ttyS0", verbosity, *_KERNEL_OPTIONS, *accelerator.kernel_options()]
    return [
        *(program("setpriv"), "--pdeathsig", "KILL", program(QEMU)),
        *("-nodefaults", "-no-user-config", "-no-reboot", "-display", "none", "-nic", "none"),
        # The host must not merge a guest's equal pages: the next store to one would be a fault.
        *("-machine", "microvm,acpi=off,rtc=on,mem-merge=off", "-serial", "stdio"),
        *(
            "-accel",
            accelerator.accel,
            "-cpu",
            accelerator.cpu + (_FSRM if machine.sorts_copies else ""),
        ),
        *("-smp", str(len(machine.cpus)), "-m", f"{machine.memory_mib}M"),
        *("-kernel", f"/proc/self/fd/{image}"),
        *("-append", " ".join([*options, *kernel.variant.boot, *more_options])),
    ]


def counted_command(
    kernel: Kernel, machine: Machine, image: int, root: int, plugin: int, counts: int, replies: int
) -> list[str]:
    """Each instruction takes a nanosecond of the guest's time, and idle time is skipped."""
    copies = ",copies=on" if machine.sorts_copies else ""
    ram_disk = f"brd.rd_size={machine.memory_mib // 2 << 10}"
    return [
        *bare_command(kernel, machine, image, *_COUNTED_OPTIONS, ram_disk),
        # QEMU's main loop can skip idle time before a vCPU that has just halted has added its
        # last instructions to the clock, and the next timer is then late. While recording, the
        # two threads take turns; the record itself is of no use.
        *("-icount", "shift=0,sleep=off,rr=record,rrfile=/dev/null"),
        *("-rtc", "base=2026-01-01,clock=vm", "-seed", "1"),
        *("-initrd", f"/proc/self/fd/{root}"),
        *("-plugin", f"/proc/self/fd/{plugin},fd={counts}{copies}"),
        *("-chardev", f"file,id=replies,path=/proc/self/fd/{replies}"),
        *("-device", "isa-serial,chardev=replies,index=1"),
    ]


def guest_command(kernel: Kernel, machine: Machine, wiring: Wiring) -> list[str]:
    """A timed guest starts paused, and waits for `cont` on the monitor."""
    return [
        *bare_command(kernel, machine, wiring.kernel, *_ROOT_OPTIONS),
        *("-S", "-chardev", f"socket,id=monitor,fd={wiring.monitor}"),
        *("-qmp", "chardev:monitor"),
        *("-fsdev", "local,id=root,path=/,security_model=none,readonly=on,multidevs=remap"),
        *("-device", "virtio-9p-device,fsdev=root,mount_tag=/dev/root"),
        *_disk("script", wiring.script, "readonly=on"),
        *_disk("scratch", wiring.scratch, f"cache.no-flush=on,cache.direct={_direct(wiring)}"),
        *("-chardev", f"socket,id=channel,fd={wiring.channel}"),
        *("-device", "virtio-serial-device,max_ports=2"),
        *("-device", "virtserialport,chardev=channel,nr=1"),
        *("-device", "virtio-rng-device"),
        *ACCELERATORS[machine.mode].qemu_options,
    ]


def _disk(name: str, fd: int, options: str) -> list[str]:
    drive = f"id={name},if=none,format=raw,file=/proc/self/fd/{fd},file.locking=off,{options}"
    return ["-drive", drive, "-device", f"virtio-blk-device,drive={name}"]


def _direct(wiring: Wiring) -> str:
    """The scratch disk bypasses the host's page cache if it can, so that a cold read is cold."""
    try:
        os.close(os.open(f"/proc/self/fd/{wiring.scratch}", os.O_RDONLY | os.O_DIRECT))
    except OSError:
        return "off"
    return "on"
