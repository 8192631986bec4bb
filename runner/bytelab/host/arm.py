"""Describes an AArch64 machine, whose /proc/cpuinfo has no model name and no hypervisor flag."""

from collections.abc import Mapping
from pathlib import Path

from bytelab.host.sysfs import read

# Implementers and parts, as the kernel's asm/cputype.h has them.
_MAKERS = {
    "0x41": "Arm", "0x43": "Cavium", "0x46": "Fujitsu", "0x48": "HiSilicon", "0x4e": "NVIDIA",
    "0x51": "Qualcomm", "0x61": "Apple", "0x6d": "Microsoft", "0xc0": "Ampere",
}  # fmt: skip
_ARM_PARTS = {
    "0xd03": "Cortex-A53", "0xd05": "Cortex-A55", "0xd08": "Cortex-A72", "0xd0b": "Cortex-A76",
    "0xd0c": "Neoverse-N1", "0xd40": "Neoverse-V1", "0xd49": "Neoverse-N2", "0xd4f": "Neoverse-V2",
    "0xd84": "Neoverse-V3", "0xd8e": "Neoverse-N3",
}  # fmt: skip
_SIGNATURE = ("CPU implementer", "CPU part", "CPU variant", "CPU revision")
# What a guest's firmware calls the machine or its maker.
_GUESTS = {
    "linux,dummy-virt": "qemu", "QEMU": "qemu", "KVM": "kvm", "Amazon EC2": "kvm",
    "Google Compute Engine": "kvm", "Microsoft Corporation Virtual Machine": "hyperv",
    "Apple Virtualization": "apple", "VMware": "vmware", "Parallels": "parallels",
}  # fmt: skip
_FIRMWARE = ("class/dmi/id/sys_vendor", "class/dmi/id/product_name")


def identity(cpuinfo: Mapping[str, str]) -> dict[str, str]:
    implementer, part = cpuinfo["CPU implementer"], cpuinfo.get("CPU part", "unknown")
    maker = _MAKERS.get(implementer, f"implementer {implementer}")
    name = _ARM_PARTS.get(part) if maker == "Arm" else None
    return {
        "model": f"{maker} {name or f'part {part}'}",
        "vendor": maker,
        "signature": "-".join(cpuinfo.get(key, "?") for key in _SIGNATURE),
    }


def hypervisor(sysfs: Path = Path("/sys")) -> str | None:
    files = (*_FIRMWARE, "firmware/devicetree/base/compatible")
    names = " ".join(read(sysfs / file) or "" for file in files)
    if ".metal" in names:  # EC2's hosts without one
        return None
    return next((kind for name, kind in _GUESTS.items() if name in names), None)
