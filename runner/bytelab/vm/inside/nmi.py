"""A sampling clock for emulated guests that also fires while interrupts are off.

With no PMU, perf samples from an ordinary timer interrupt, and so never sees the scheduler's
locked sections, which is where PSI does all its work. An emulated guest boots with
`nolapic_timer`, which leaves each CPU's APIC timer free, and QEMU lets that timer deliver an NMI.
perf then records a stack at the tracepoint that every NMI passes.
"""

import contextlib
import mmap
import os
from collections.abc import Iterator
from pathlib import Path

EVENT = "nmi:nmi_handler"

_APIC = 0xFEE00000
_TIMER_ENTRY, _INITIAL_COUNT, _DIVIDER = 0x320, 0x380, 0x3E0
_PERIODIC_NMI = 1 << 17 | 4 << 8
_MASKED = 1 << 16
_DIVIDE_BY_ONE = 0b1011  # QEMU's APIC then counts nanoseconds


@contextlib.contextmanager
def periodic_nmis(period_ns: int) -> Iterator[None]:
    # The kernel does not know where these NMIs come from, and would say so on the console.
    console_level = Path("/proc/sys/kernel/printk")
    usual = console_level.read_text()
    console_level.write_text("0")
    _program_timers(_PERIODIC_NMI, period_ns)
    try:
        yield
    finally:
        _program_timers(_MASKED, 0)
        console_level.write_text(usual)


def _program_timers(entry: int, count: int) -> None:
    """Each CPU finds its own APIC at the same address."""
    cpus = os.sched_getaffinity(0)
    memory = os.open("/dev/mem", os.O_RDWR | os.O_SYNC)
    with mmap.mmap(memory, mmap.PAGESIZE, offset=_APIC) as page, memoryview(page).cast("I") as apic:
        os.close(memory)
        for cpu in cpus:
            os.sched_setaffinity(0, {cpu})
            apic[_DIVIDER // 4] = _DIVIDE_BY_ONE
            apic[_TIMER_ENTRY // 4] = entry
            apic[_INITIAL_COUNT // 4] = count
    os.sched_setaffinity(0, cpus)
