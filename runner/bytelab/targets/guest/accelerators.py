"""What each way of running a guest asks of QEMU and of the guest's kernel."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

from bytelab.host.sysfs import read_fields
from bytelab_analysis.modes import COUNTED, EMULATED, KVM

# Otherwise QEMU invents the cache sizes, from which glibc chooses how to copy, and hides the
# features that could not migrate, the invariant TSC among them.
_HOST_CPU = "host,host-cache-info=on,migratable=off"
# Five-level page tables would add a step to every page walk that few real machines take.
_EMULATED_CPU = "max,la57=off,x2apic=off"
# With a thread for each vCPU, QEMU 7.2 can run stale code after the kernel patches itself, as it
# does at boot and whenever perf starts; the guest then dies of a stray int3.
_ONE_THREAD = "tcg,thread=single"
# Otherwise the host's page faults for the guest's memory fall inside trials.
_PREFAULTED_MEMORY = ("-mem-prealloc",)
# The kernel asks port 0x61 why an NMI came (see inside/nmi.py). The microvm machine has nothing
# there, which reads as "PCI error"; this device answers "no error".
_NMI_STATUS_PORT = (
    *("-chardev", "null,id=nothing"),
    *("-device", "isa-debugcon,chardev=nothing,iobase=0x61,readback=0x20"),
)


@dataclass(frozen=True)
class Accelerator:
    accel: str  # the value of QEMU's -accel
    cpu: str  # the value of its -cpu
    qemu_options: Sequence[str] = ()  # for a timed guest
    kernel_options: Callable[[], Sequence[str]] = tuple


def _uncalibrated_clock() -> list[str]:
    """Calibrating against emulated timers hangs or fails at random, so leave nothing to calibrate.

    The guest reads the host's TSC, at a rate that the host knows, and ticks from the PIT.
    """
    mhz = float(read_fields("/proc/cpuinfo")["bogomips"]) / 2
    return [f"tsc_early_khz={round(mhz) * 1000}", "tsc=reliable", "nolapic_timer"]


ACCELERATORS = {
    KVM: Accelerator("kvm", _HOST_CPU, _PREFAULTED_MEMORY),
    EMULATED: Accelerator(_ONE_THREAD, _EMULATED_CPU, _NMI_STATUS_PORT, _uncalibrated_clock),
    COUNTED: Accelerator(_ONE_THREAD, _EMULATED_CPU),
}
