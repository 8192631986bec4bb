"""What this machine can measure and what will add noise, each with its remedy."""

import os
import shutil
import subprocess
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

from bytelab.environments.catalogue import builtin, builtin_specs
from bytelab.environments.providing import why_missing
from bytelab.explain.tracing.tracer import can_trace
from bytelab.host.placement import NoSuchPlacement, Placer
from bytelab.host.probe import describe_machine
from bytelab.host.sysfs import format_cpu_list, read, read_fields
from bytelab.host.tools import PURPOSES, tool_version
from bytelab.install import lab
from bytelab.install.flake import under_nix
from bytelab.perf.access import probe_perf

_PIPE_WANTED = 1 << 20
_MEMORY_WANTED_MIB = 1024
_BUSY_LOAD = 0.5


@dataclass(frozen=True)
class Check:
    subject: str
    state: str
    remedy: str = ""  # empty when all is well


def _check(subject: str, fine: object, good: str, bad: str, remedy: str) -> Check:
    return Check(subject, good) if fine else Check(subject, bad, remedy)


def abilities() -> Iterator[Check]:
    machine = describe_machine()
    yield from _programs()
    yield from _cpus()
    yield from _pipes_and_memory(machine)
    yield from _perf()
    yield from _environments()
    yield _guests()


def _succeeds(*command: str) -> bool:
    env = os.environ | {"PATH": lab.search_path()}
    try:
        return not subprocess.run(command, env=env, capture_output=True, timeout=30).returncode
    except (OSError, subprocess.TimeoutExpired):
        return False


def _programs() -> Iterator[Check]:
    built = (lab.bin_dir() / "pipe-write").exists()
    yield _check("workloads", built, "built", "not built", "run `make setup`")
    for name, purpose in PURPOSES.items():
        version = tool_version(name)
        remedy = "run `make setup` or `nix develop`, or install it"
        found = "installed" if version == "unknown" else str(version)
        yield _check(name, version, found, f"missing; it is needed for {purpose}", remedy)
    if (lab.bin_dir() / "explain-watch").exists():
        yield _check(
            "ptrace",
            can_trace(),
            "allowed",
            "refused, so `explain` cannot run, and `measure` and `gate` cannot see what ran",
            "set kernel.yama.ptrace_scope to 1 or less; a container needs --cap-add SYS_PTRACE",
        )


def _cpus() -> Iterator[Check]:
    placer = Placer.for_this_process()
    yield _check(
        "CPUs",
        len(placer.pool) > 1,
        f"{len(placer.cpus)} allowed; a pipe's ends run on {format_cpu_list(placer.pool[:2])}",
        "one: the ends of a pipe take turns on it, and busy loops are skipped",
        "widen the cpuset, or use a larger machine",
    )
    lacking = []
    for placement in ("same-l3", "sibling", "other-l3"):
        try:
            placer.place(placement, stages=2)
        except NoSuchPlacement:
            lacking.append(placement)
    remedy = "use a machine that has such CPUs; the other experiments do not need them"
    yield _check("placements", not lacking, "all", f"no {', '.join(lacking)}", remedy)


def _pipes_and_memory(machine: dict[str, Any]) -> Iterator[Check]:
    if (lab.bin_dir() / "pipe-write").exists():
        pipeline = "pipe-write --via vmsplice --bytes 4K | pipe-read --via splice"
        yield _check(
            "vmsplice",
            _succeeds("sh", "-c", pipeline),
            "allowed",
            "refused, so most pipe experiments are skipped",
            "allow vmsplice and splice in the seccomp or container profile",
        )
    limit = machine["pipe_max_size"] or 0
    yield _check(
        "pipe size",
        limit >= _PIPE_WANTED,
        f"up to {limit >> 10} KiB",
        f"only up to {limit >> 10} KiB; larger cells are skipped",
        f"sudo sysctl fs.pipe-max-size={_PIPE_WANTED}",
    )
    thp = machine["thp"]["enabled"]
    yield _check(
        "huge pages",
        thp in ("always", "madvise") and read_fields("/proc/self/status").get("THP_enabled") != "0",
        f"transparent, {thp}",
        "off; their cells are skipped, and FizzBuzz is slower",
        "echo madvise | sudo tee /sys/kernel/mm/transparent_hugepage/enabled",
    )
    available = int(read_fields("/proc/meminfo").get("MemAvailable", "0").split()[0]) >> 10
    yield _check(
        "memory",
        available >= _MEMORY_WANTED_MIB,
        f"{available:,} MiB available",
        f"only {available:,} MiB available; the largest cells are skipped",
        f"free {_MEMORY_WANTED_MIB:,} MiB",
    )


def _perf() -> Iterator[Check]:
    access = probe_perf(lab.tool_path())
    yield _check(
        "profiles", access.kernel_frames, "with kernel frames", access.reason, access.remedy
    )
    if not access.recording:
        return
    yield _check(
        "counters",
        access.hardware_counters,
        "hardware",
        "software only: no instruction or cache counts",
        "use bare metal, or a VM that passes the PMU through",
    )
    yield _check(
        "tracepoints",
        access.tracepoints,
        "readable",
        "out of reach: no system-call latencies",
        "run as root, or make /sys/kernel/tracing readable and set kernel.perf_event_paranoid=-1",
    )


def _environments() -> Iterator[Check]:
    for name, environment in builtin().items():
        if builtin_specs()[name].debian:
            state, _, remedy = why_missing(environment).partition("; ")
            found = "from Nix" if under_nix() else "installed"
            yield Check(f"environment {name}", state or found, remedy)


def _guests() -> Check:
    if not shutil.which(f"qemu-system-{os.uname().machine}", path=lab.tool_path()):
        return Check("microVMs", "no QEMU, so --kernel cannot run", "see docs/kernels.md")
    return _check(
        "microVMs",
        os.access("/dev/kvm", os.R_OK | os.W_OK),
        "/dev/kvm opens; a trial boot will tell whether it works",
        "emulated only, so timings get no verdict",
        "enable virtualisation and join the kvm group",
    )


def noise_sources() -> Iterator[Check]:
    machine = describe_machine()
    yield _check(
        "hypervisor",
        not machine["hypervisor"],
        "none",
        f"{machine['hypervisor']}: other guests share the cores and caches",
        "use bare metal, or trust only ratios within one run",
    )
    load = os.getloadavg()[0]
    remedy = "stop other work while measuring"
    yield _check("load", load < _BUSY_LOAD, f"{load:.2f}", f"{load:.2f} in the last minute", remedy)
    if governor := machine["governor"]:
        remedy = "sudo cpupower frequency-set --governor performance"
        yield _check("governor", governor == "performance", governor, governor, remedy)
    if machine["boost"] is not None:
        yield _check(
            "boost",
            not machine["boost"],
            "off",
            "on: the clock follows the temperature",
            "in /sys/devices/system/cpu, write 0 to cpufreq/boost or 1 to intel_pstate/no_turbo",
        )
    yield _check(
        "SMT",
        read("/sys/devices/system/cpu/smt/active") != "1",
        "no siblings",
        "on: work on a sibling slows the measured core",
        "keep the siblings idle, or boot with nosmt",
    )
    isolated = machine["cpu"]["topology"]["isolated"]
    yield _check(
        "isolated CPUs",
        isolated,
        str(isolated),
        "none: other tasks may be scheduled beside a trial",
        "boot with isolcpus= and nohz_full=, as nixosModules.lab-host does",
    )
    yield _check(
        "seccomp",
        machine["seccomp"] == "off",
        "off",
        "a filter taxes every system call",
        "run outside the container or service sandbox",
    )
    if tunables := machine["glibc_tunables"]:
        yield Check("glibc", f"tunables are set: {tunables}", "unset GLIBC_TUNABLES")
