"""Names the setting behind a refusal that was observed. A setting alone predicts nothing."""

from typing import NamedTuple

from bytelab.host.sysfs import read_fields, read_int

PTRACE_REFUSED = "ptrace is refused"  # as the keeper reports it
ALLOW_PERF = "run `sudo sysctl kernel.perf_event_paranoid=1 kernel.kptr_restrict=0`"
_CAP_SYS_PTRACE, _CAP_SYS_ADMIN, _CAP_PERFMON = 19, 21, 38


class Refusal(NamedTuple):
    cause: str
    remedy: str

    def __str__(self) -> str:
        return f"{self.cause}; {self.remedy}"


def of_ptrace() -> Refusal:
    """Yama at 1 is no obstacle, as the lab traces only its own descendants."""
    scope = _sysctl("kernel.yama.ptrace_scope")
    yama = f"kernel.yama.ptrace_scope is {scope}"
    if scope >= 3:
        return Refusal(yama, "only a reboot lowers it: set it to 1 in /etc/sysctl.d, and reboot")
    if scope == 2 and not _has(_CAP_SYS_PTRACE):
        return Refusal(yama, "run `sudo sysctl kernel.yama.ptrace_scope=1`")
    if _status("TracerPid") != "0":
        return Refusal("the lab is being traced itself", "run it outside the tracer or debugger")
    if _status("Seccomp") != "0":
        remedy = "allow ptrace in its profile; a container needs --cap-add SYS_PTRACE"
        return Refusal("a seccomp filter is in force", remedy)
    return Refusal("no sysctl or filter forbids it", "allow it in the AppArmor or SELinux policy")


def of_perf() -> Refusal:
    """Why perf may not record at all. Debian's and Ubuntu's kernels forbid that above 2."""
    paranoid = _sysctl("kernel.perf_event_paranoid")
    if paranoid > 2 and not _has(_CAP_SYS_ADMIN):
        return Refusal(f"kernel.perf_event_paranoid is {paranoid}", ALLOW_PERF)
    if _status("Seccomp") != "0":
        remedy = "allow perf_event_open in its profile; a container needs --cap-add PERFMON"
        return Refusal("a seccomp filter is in force", remedy)
    return Refusal(
        f"kernel.perf_event_paranoid allows it, at {paranoid}",
        "allow perf events in the AppArmor or SELinux policy",
    )


def of_kernel_frames() -> Refusal:
    """Why a recording has no named frames of the kernel's."""
    paranoid = _sysctl("kernel.perf_event_paranoid")
    if paranoid > 1 and not (_has(_CAP_SYS_ADMIN) or _has(_CAP_PERFMON)):
        return Refusal(f"kernel.perf_event_paranoid is {paranoid}", ALLOW_PERF)
    if restrict := _sysctl("kernel.kptr_restrict"):
        return Refusal(f"kernel.kptr_restrict is {restrict}", ALLOW_PERF)
    return Refusal("the kernel's symbols are hidden", "make /proc/kallsyms readable")


def _sysctl(name: str) -> int:
    return read_int(f"/proc/sys/{name.replace('.', '/')}") or 0


def _status(field: str) -> str:
    return read_fields("/proc/self/status").get(field, "0")


def _has(capability: int) -> bool:
    return bool(int(_status("CapEff"), 16) >> capability & 1)
