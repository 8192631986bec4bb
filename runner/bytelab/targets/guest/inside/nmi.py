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
from dataclasses import replace
from pathlib import Path

from bytelab.perf.sampler import Sampler
from bytelab_analysis.perf.script import StackSample

_NMI_ENTRIES = ("asm_exc_nmi", "end_repeat_nmi")  # from user space, and from the kernel
_APIC = 0xFEE00000
_TIMER_ENTRY, _INITIAL_COUNT, _DIVIDER = 0x320, 0x380, 0x3E0
_PERIODIC_NMI = 1 << 17 | 4 << 8
_MASKED = 1 << 16
_DIVIDE_BY_ONE = 0b1011  # QEMU's APIC then counts nanoseconds


class NmiSampler(Sampler):
    @contextlib.contextmanager
    def ticking(self, perf: str, frequency: int) -> Iterator[list[str]]:
        # The kernel does not know where these NMIs come from, and would say so on the console.
        console_level = Path("/proc/sys/kernel/printk")
        usual = console_level.read_text()
        console_level.write_text("0")
        _program_timers(_PERIODIC_NMI, 10**9 // frequency)
        try:
            yield ["--event=nmi:nmi_handler", "--count=1"]
        finally:
            _program_timers(_MASKED, 0)
            console_level.write_text(usual)

    def interrupted(self, sample: StackSample) -> StackSample:
        """Up to the outermost entry, since one NMI can catch the end of another."""
        entries = (n for n, frame in enumerate(sample.frames, 1) if frame.symbol in _NMI_ENTRIES)
        return replace(sample, frames=sample.frames[max(entries, default=0) :])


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
