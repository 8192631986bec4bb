"""What this machine can measure and what will add noise, each with its remedy."""

import os
import shutil
import subprocess
import tempfile
from collections.abc import Iterator
from dataclasses import dataclass

from bytelab.environments.catalogue import builtin, builtin_specs
from bytelab.environments.providing import why_missing
from bytelab.execute.counters.access import counter_access
from bytelab.execute.processes.running import why_unwatchable
from bytelab.host.placement import NoSuchPlacement, Placer
from bytelab.host.probe import describe_machine
from bytelab.host.sysfs import format_cpu_list, read
from bytelab.host.tools import PURPOSES, tool_version
from bytelab.install import lab
from bytelab.install.flake import under_nix
from bytelab.perf.access import probe_perf
from bytelab.restrictions import cgroups, refusals
from bytelab.targets.guest.machine import counting_machine
from bytelab.targets.guest.qemu import QEMU
from bytelab.targets.guest.trial_boot import why_kvm_is_closed
from bytelab_analysis.errors import InputError

_MEMORY_WANTED_MIB = 1024
_BUSY_LOAD = 0.5
_MANUAL = "see docs/installing.md"
_WRITE = "pipe-write --bytes 4K {} | pipe-read"
_COPY = "transport-file --file data --make 4K && transport-file --file data --verify"
# What to ask of the workloads: a subject, a command, and what is lost if that skips.
_TRIES = (
    ("vmsplice", _WRITE.format("--via vmsplice") + " --via splice", "most pipe experiments"),
    ("pipe size", _WRITE.format("--pipe-size 1M"), "cells with large pipes"),
    ("huge pages", _WRITE.format("--huge"), "their cells"),
    ("locked memory", _WRITE.format("--lock --buffer 4M"), "cells that lock or register buffers"),
    ("io_uring", f"{_COPY} --via io-uring --buffer 4K", "its cells"),
    ("tracepoints", "fsread-trace --least 1 -- head -c1 /dev/zero", "system-call latencies"),
)


@dataclass(frozen=True)
class Check:
    subject: str
    state: str
    remedy: str = ""  # empty when all is well


def _check(subject: str, fine: object, good: str, bad: str, remedy: str) -> Check:
    return Check(subject, good) if fine else Check(subject, bad, remedy)


def _problem(subject: str, message: str, loss: str = "", otherwise: str = _MANUAL) -> Check:
    """Makes a check of a command's own skip or refusal, so that the two cannot disagree."""
    cause, _, remedy = message.partition("; ")
    return Check(subject, f"{cause}, so {loss}" if loss else cause, remedy or otherwise)


def abilities() -> Iterator[Check]:
    yield _cache()
    yield (workloads := _workloads())
    yield from _tools()
    yield from _ptrace()
    yield from _cpus()
    yield from _rations()
    if not workloads.remedy:
        yield from _tries()
    yield from _perf()
    yield from _environments()
    yield _guests()


def _cache() -> Check:
    remedy = "set XDG_CACHE_HOME to a folder that you can write to, and run programs from"
    if not os.access(folder := lab.cache_dir(), os.W_OK):
        return Check("cache", f"{folder} cannot be written, so nothing can be built", remedy)
    noexec = os.statvfs(folder).f_flag & os.ST_NOEXEC
    bad = f"{folder} is mounted noexec, so what is built there cannot run"
    return _check("cache", not noexec, "writable", bad, remedy)


def _workloads() -> Check:
    try:
        built = (lab.bin_dir() / "pipe-write").exists()
    except InputError as error:
        return _problem("workloads", str(error))
    return _check("workloads", built, "built", "not built", "run `make setup`")


def _tools() -> Iterator[Check]:
    for name, purpose in PURPOSES.items():
        version = tool_version(name)
        remedy = "run `make setup` or `nix develop`, or install it"
        found = "installed" if version == "unknown" else str(version)
        yield _check(name, version, found, f"missing; it is needed for {purpose}", remedy)


def _ptrace() -> Iterator[Check]:
    try:
        why = why_unwatchable()
    except InputError as error:
        yield _problem("keeper", str(error))
        return
    loss = "`explain` cannot run, and `measure` and `gate` see less of what ran"
    if why == refusals.PTRACE_REFUSED:
        yield _problem("ptrace", f"refused, as {refusals.of_ptrace()}", loss)
    else:
        yield _check("ptrace", not why, "allowed", f"{why}, so {loss}", "use Linux 5.3 or later")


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


def _rations() -> Iterator[Check]:
    quotas, cpus = cgroups.quotas(), len(os.sched_getaffinity(0))
    quota = cgroups.describe_quota() if quotas else "none"
    if quotas and quotas[0].cpus < cpus:
        most, period = (f"{us / 1000:g} ms" for us in (quotas[0].allowed_us, quotas[0].period_us))
        state = f"{quota}: a trial that needs over {most} of CPU time in {period} is skipped"
        yield Check("CPU quota", state, cgroups.quota_remedy())
    else:
        yield Check("CPU quota", quota)
    available = cgroups.available_memory() >> 20
    yield _check(
        "memory",
        available >= _MEMORY_WANTED_MIB,
        f"{available:,} MiB available",
        f"only {available:,} MiB available; the largest cells are skipped",
        cgroups.memory_remedy(),
    )


def _tries() -> Iterator[Check]:
    env = os.environ | {"PATH": lab.search_path()}
    with tempfile.TemporaryDirectory(prefix="bytelab-") as folder:
        for subject, pipeline, loss in _TRIES:
            command = ["bash", "-o", "pipefail", "-c", pipeline]
            done = subprocess.run(command, env=env, cwd=folder, capture_output=True, text=True)
            said = [line for line in done.stderr.splitlines() if not line.startswith("{")]
            message = "".join(said[:1]).partition(": ")[2]
            if done.returncode:
                yield _problem(subject, message, f"{loss} are skipped", f"try `{pipeline}`")
            else:
                yield Check(subject, "available")


def _perf() -> Iterator[Check]:
    access = probe_perf(lab.tool_path())
    yield _check(
        "profiles", access.kernel_frames, "with kernel frames", access.reason, access.remedy
    )
    counters = counter_access()
    found = f"{' and '.join(counters.names)}, {counters.scope}" if counters.names else ""
    yield Check("counters", "; ".join(filter(None, [found, counters.reason])), counters.remedy)


def _environments() -> Iterator[Check]:
    for name, environment in builtin().items():
        if builtin_specs()[name].debian:
            state, _, remedy = why_missing(environment).partition("; ")
            found = "from Nix" if under_nix() else "installed"
            if under_nix() and environment.preload:
                found += ", for Nix's programs; the host's need the host's own"
            yield Check(f"environment {name}", state or found, remedy)


def _guests() -> Check:
    try:
        counting_machine()
    except InputError as error:
        return _problem("microVMs", str(error))
    if not shutil.which(QEMU, path=lab.tool_path()):
        return Check("microVMs", "no QEMU, so --kernel cannot run", "see docs/kernels.md")
    if closed := why_kvm_is_closed():
        return _problem("microVMs", closed, "guests are emulated or counted, and not timed")
    return Check("microVMs", "/dev/kvm opens; a trial boot will tell whether it works")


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
