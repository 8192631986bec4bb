"""What the running kernel says of itself. Standard library only: guests import it too."""

import os
from dataclasses import dataclass

from bytelab.host.probe import kernel_config
from bytelab.host.sysfs import read, read_choice, read_fields
from bytelab.kernels.kconfig import parse_options


@dataclass(frozen=True)
class RunningKernel:
    release: str
    config: dict[str, str]  # empty when the kernel does not publish it
    cmdline: list[str]
    psi: bool
    mitigations: bool
    thp: str
    cpu_flags: list[str]


def observe() -> RunningKernel:
    # Every x86 CPU is open to Spectre v1, so its entry always shows mitigations=off.
    spectre = read("/sys/devices/system/cpu/vulnerabilities/spectre_v1") or ""
    return RunningKernel(
        release=os.uname().release,
        config=parse_options(kernel_config() or ""),
        cmdline=(read("/proc/cmdline") or "").partition(" -- ")[0].split(),
        psi=read("/proc/pressure/cpu") is not None,
        mitigations=spectre.startswith("Mitigation"),
        thp=read_choice("/sys/kernel/mm/transparent_hugepage/enabled") or "never",
        cpu_flags=read_fields("/proc/cpuinfo").get("flags", "").split(),
    )
