"""What a bug report needs to know of this copy of the lab, and of the machine."""

import os
import platform
from collections.abc import Iterator, Mapping
from contextlib import suppress
from importlib.metadata import version
from pathlib import Path

from bytelab.doctor.checks import abilities, noise_sources
from bytelab.host.probe import describe_machine
from bytelab.host.sysfs import read
from bytelab.host.tools import tool_version
from bytelab.install import lab
from bytelab.install.flake import under_nix

_SYSCTLS = (
    "kernel/perf_event_paranoid",
    "kernel/kptr_restrict",
    "kernel/nmi_watchdog",
    "kernel/yama/ptrace_scope",
    "kernel/io_uring_disabled",
    "user/max_user_namespaces",
)


def circumstances() -> Iterator[str]:
    return (f"{label:15}{text}" for label, text in _labelled())


def doctors_rows() -> Iterator[str]:
    """Yields plain lines, which survive being pasted better than a table that has been wrapped."""
    yield ""
    for check in (*abilities(), *noise_sources()):
        remedy = f"; remedy: {check.remedy}" if check.remedy else ""
        yield f"{'!' if remedy else 'ok':4}{check.subject}: {check.state}{remedy}"
    yield ""


def _labelled() -> Iterator[tuple[str, str]]:
    """The versions of the other tools are among doctor's rows."""
    machine = describe_machine()
    cpu, kernel = machine["cpu"], machine["kernel"]
    revision, dirty = lab.source_revision()
    changes = " with changes" if dirty else ""
    yield "bytelab", f"{version('bytelab')}, revision {revision or 'unknown'}{changes}"
    yield "installed", f"{_installation()}; run as {'an ordinary user' if os.geteuid() else 'root'}"
    midr = read("/sys/devices/system/cpu/cpu0/regs/identification/midr_el1")  # Arm's signature
    cpu["signature"] = midr or cpu["signature"]
    yield "CPU", f"{cpu['model']}; {_listed(cpu, 'architecture', 'signature', 'microcode')}"
    yield "caches", _listed(cpu["caches"]) or "unknown"
    yield "topology", _listed(cpu["topology"] | {"online": os.cpu_count()})
    pmus = Path("/sys/bus/event_source/devices").glob("*/events")
    yield "PMUs", ", ".join(sorted(p.parent.name for p in pmus if any(p.glob("inst*")))) or "none"
    yield "kernel", f"{kernel['release']} {kernel['version']}"
    yield "booted with", kernel["command_line"]
    yield "configuration", _listed(kernel["config"] or {}) or "unknown"
    clock = read("/sys/devices/system/clocksource/clocksource0/current_clocksource")
    sysctls = {Path(name).name: read(f"/proc/sys/{name}") for name in _SYSCTLS}
    yield "settings", _listed({"clocksource": clock, **sysctls})
    yield (
        "mitigations",
        ", ".join(n for n, state in machine["mitigations"].items() if "Mitigation" in (state or ""))
        or "none",
    )
    yield "system", f"{_distribution()}; {machine['libc'] or 'not glibc'}"
    qemu = tool_version(f"qemu-system-{cpu['architecture']}")
    yield "tools", _listed({"Python": platform.python_version(), "QEMU": qemu})
    flags = (read(path) or "" for path in sorted(lab.programs_dir().glob("*.flags")))
    yield "compiler", next(flags, "unknown").partition("\n")[0]


def _listed(facts: Mapping[str, object], *keys: str) -> str:
    return ", ".join(f"{key} {facts[key]}" for key in keys or facts if facts[key] is not None)


def _installation() -> str:
    if under_nix():
        return "with Nix"
    return "as a checkout" if (lab.source_root() / "pyproject.toml").exists() else "with pip"


def _distribution() -> str:
    with suppress(OSError):
        return platform.freedesktop_os_release()["PRETTY_NAME"]
    return "an unknown distribution"
