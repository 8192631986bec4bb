"""The facts about this machine that can move a result. Standard library only: guests run it too."""

import gzip
import hashlib
import os
import re
from pathlib import Path
from typing import Any

from bytelab.host import arm
from bytelab.host.sysfs import read, read_choice, read_fields, read_int
from bytelab.host.topology import nodes_with_memory, usable_cpus
from bytelab.privacy import scrub, scrub_command_line

_CPU = Path("/sys/devices/system/cpu")
_THP = Path("/sys/kernel/mm/transparent_hugepage")
_CPU_FLAGS = ("sse2", "avx", "avx2", "avx512f", "avx512bw", "erms", "fsrm", "fsrs", "asimd", "sve")
_KERNEL_OPTIONS = (
    "PSI",
    "MEMCG",
    "TRANSPARENT_HUGEPAGE",
    "INIT_ON_ALLOC_DEFAULT_ON",
    "HARDENED_USERCOPY",
    "GUP_TEST",
    "PREEMPT",
    "HZ",
)


def describe_machine() -> dict[str, Any]:
    """Plain JSON, which stays the same for as long as results remain comparable."""
    status = read_fields("/proc/self/status")
    return {
        "cpu": _cpu(),
        "memory_mib": int(read_fields("/proc/meminfo").get("MemTotal", "0").split()[0]) >> 10,
        "kernel": _kernel(),
        "mitigations": {p.name: read(p) for p in sorted(_CPU.glob("vulnerabilities/*"))},
        "thp": {name: read_choice(_THP / name) for name in ("enabled", "defrag")},
        "governor": ",".join(_distinct("cpu[0-9]*/cpufreq/scaling_governor")) or None,
        "boost": _boost(),
        "pipe_max_size": read_int("/proc/sys/fs/pipe-max-size"),
        "libc": _libc(),
        "glibc_tunables": os.environ.get("GLIBC_TUNABLES"),
        "hypervisor": _hypervisor(),
        "seccomp": {"0": "off", "1": "strict", "2": "filter"}.get(status.get("Seccomp", "0")),
    }


def kernel_config() -> str | None:
    try:
        return gzip.decompress(Path("/proc/config.gz").read_bytes()).decode(errors="replace")
    except OSError:
        return read(f"/boot/config-{os.uname().release}")


def _cpu_flags() -> list[str]:
    info = read_fields("/proc/cpuinfo")
    return (info.get("flags") or info.get("Features", "")).split()


def _cpu() -> dict[str, Any]:
    info = read_fields("/proc/cpuinfo")
    allowed = usable_cpus()
    flags = _cpu_flags()
    caches = sorted(_CPU.glob(f"cpu{allowed[0].number}/cache/index*"))
    return {
        "model": info.get("model name", "unknown"),
        "vendor": info.get("vendor_id"),
        "signature": "-".join(info.get(key, "?") for key in ("cpu family", "model", "stepping")),
        "microcode": info.get("microcode"),
        "architecture": os.uname().machine,
        "flags": [flag for flag in _CPU_FLAGS if flag in flags],
        "caches": {
            f"L{read(cache / 'level')}{'d' if kind == 'Data' else ''}": read(cache / "size")
            for cache in caches
            if (kind := read(cache / "type")) != "Instruction"
        },
        "topology": {
            "cpus": len(allowed),
            "cores": len({cpu.core for cpu in allowed}),
            "l3_domains": len({cpu.l3 for cpu in allowed}),
            "efficiency_cpus": sum(cpu.efficiency for cpu in allowed),
            "isolated": read(_CPU / "isolated") or None,
        }
        | ({"numa_nodes": nodes} if (nodes := len(nodes_with_memory())) > 1 else {}),
    } | (arm.identity(info) if "CPU implementer" in info else {})


def _kernel() -> dict[str, Any]:
    config = kernel_config()
    values = dict(re.findall(r"^CONFIG_(\w+)=(.*)$", config or "", re.MULTILINE))
    return {
        "release": scrub(os.uname().release),
        "version": scrub(os.uname().version),
        "command_line": scrub_command_line(read("/proc/cmdline") or ""),
        "config_sha256": config and hashlib.sha256(config.encode()).hexdigest(),
        "config": config and {name: values.get(name, "n") for name in _KERNEL_OPTIONS},
        "psi": read("/proc/pressure/cpu") is not None,
    }


def _distinct(pattern: str) -> list[str]:
    return sorted({text for path in _CPU.glob(pattern) if (text := read(path))})


def _boost() -> bool | None:
    if (no_turbo := read_int(_CPU / "intel_pstate/no_turbo")) is not None:
        return not no_turbo
    boost = read_int(_CPU / "cpufreq/boost")
    return None if boost is None else bool(boost)


def _libc() -> str | None:
    try:
        return os.confstr("CS_GNU_LIBC_VERSION")
    except (OSError, ValueError):
        return None


def _hypervisor() -> str | None:
    if named := read("/sys/hypervisor/type"):
        return named
    if os.uname().machine == "aarch64":
        return arm.hypervisor()
    if "hypervisor" not in _cpu_flags():
        return None
    clocks = read("/sys/devices/system/clocksource/clocksource0/available_clocksource") or ""
    return next((name for name in ("kvm", "hyperv", "xen") if name in clocks), "unknown")
