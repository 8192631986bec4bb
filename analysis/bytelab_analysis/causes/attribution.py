"""Charges each sampled stack to one function, or to one kind of work in the kernel."""

import re
from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cache

from bytelab_analysis.causes.names import library_name, short_name
from bytelab_analysis.perf.layout import KERNEL_MARK, Origin
from bytelab_analysis.profiles import Profile
from bytelab_analysis.profiles.categories import function_name
from bytelab_analysis.profiles.stacks import Stack

KERNEL = "kernel"
UNNAMED = "code without symbols"

_SYSTEM_LIBRARY = re.compile(
    r"(lib(c|m|pthread|dl|rt|gcc_s|stdc\+\+|c\+\+|c\+\+abi)|ld(-linux|-musl)?[\w-]*)(-[\d.]+)?\.so.*"
    r"|\[vdso\]"
)
# Go, Rust and C++ link their standard libraries into the program.
_STANDARD_LIBRARY = re.compile(
    r"(runtime|syscall|os)\.|internal/|<?(std|core|alloc|__gnu_cxx)::|_start$"
)
# Go's runtime spreads each of these over dozens of functions, none of which stands out.
_GO_WORK = {
    "runtime.mallocgc": "Go's allocator",
    "runtime.gcBgMarkWorker": "Go's garbage collector",
    "runtime.bgsweep": "Go's garbage collector",
}
_PYTHON_FRAME = re.compile(r"py::([^:]+):.*")  # what `python -X perf` adds
_CALL = re.compile(r"__(?:x64|ia32|arm64|riscv|se|do)_sys_(?:new(?=l?stat$|fstat$|uname))?(\w+)")
_KERNEL_WORK = {
    "page faults": re.compile(r"\w*(page_fault|do_mem_abort)"),
    "interrupts": re.compile(r"(asm_)?(sysvec_\w+|common_interrupt)|el[01][ht]?_(64_)?irq\w*"),
}
_CALL_ENTRY = re.compile(r"entry_SYSCALL\w*|do_syscall_64|syscall_return\w*|el0_svc")


@dataclass
class Charged:
    """What was charged to one name."""

    weight: int = 0
    origins: Counter[Origin] = field(default_factory=Counter)
    callers: Counter[str] = field(default_factory=Counter)


@dataclass
class Attribution:
    """One side's stacks, all stages together."""

    charged: dict[str, Charged] = field(default_factory=dict)
    total: int = 0
    in_kernel: int = 0  # of `total`
    samples: float = 0  # 0 where the weights are exact counts
    unnamed: Counter[Origin] = field(default_factory=Counter)  # by the file that lacks symbols

    def share(self, name: str) -> float:
        return self.charged[name].weight / self.total if name in self.charged else 0

    @property
    def kernel_share(self) -> float:
        return self.in_kernel / (self.total or 1)


def attribute(
    profiles: Sequence[Profile],
    wanted: Callable[[Stack], bool] = lambda _: True,
    kernel_functions: bool = False,
) -> Attribution:
    """Unless `kernel_functions` is set, the kernel's time goes to the call or fault that led there.

    The cost of one system call is spread over dozens of kernel functions, none of which stands out.
    """
    found = Attribution()
    for profile in profiles:
        for stack, weight in profile.stacks.weights.items():
            if not wanted(stack):
                continue
            found.total += weight
            found.samples += (profile.samples or 0) * weight / profile.stacks.total
            leaf = stack[-1]
            if leaf.endswith(KERNEL_MARK):
                origin = Origin(KERNEL)
                found.in_kernel += weight
                name = function_name(leaf) if kernel_functions else _kernel_work(stack)
            else:
                name, origin = _user_function(stack, profile)
                if _is_unnamed(leaf):
                    found.unnamed[origin] += weight
            charged = found.charged.setdefault(name, Charged())
            charged.weight += weight
            charged.origins[origin] += weight
            if _is_system(leaf, profile.origins):
                charged.callers[_caller(stack, profile.origins)] += weight
    return found


def is_system_library(file: str) -> bool:
    return bool(_SYSTEM_LIBRARY.fullmatch(file))


def _is_unnamed(frame: str) -> bool:
    return frame.startswith("[")


def _user_function(stack: Stack, profile: Profile) -> tuple[str, Origin]:
    """Stripped programs share one name, since the two sides' files may be named differently."""
    leaf = stack[-1]
    origin = profile.origins.get(leaf) or Origin(profile.program)
    if python := next(filter(None, map(_PYTHON_FRAME.fullmatch, reversed(stack))), None):
        return python[1], Origin("Python")
    if work := next(filter(_GO_WORK.__contains__, stack), None):
        return _GO_WORK[work], Origin(origin.file, work)
    if _is_unnamed(leaf):
        is_library = ".so" in origin.file or is_system_library(origin.file)
        return origin.file if is_library else UNNAMED, origin
    name = library_name(function_name(leaf)) if is_system_library(origin.file) else _shown(leaf)
    return name, Origin(origin.file, origin.symbol or leaf)


@cache
def _shown(frame: str) -> str:
    return short_name(function_name(frame))


def _kernel_work(stack: Stack) -> str:
    """A fault during a system call is the call's, but an interrupt never is."""
    frames = [function_name(frame) for frame in stack if frame.endswith(KERNEL_MARK)]
    if any(map(_KERNEL_WORK["interrupts"].fullmatch, frames)):
        return "interrupts"
    for frame in frames:
        if call := _CALL.fullmatch(frame):
            return f"{call[1]} calls"
        if _KERNEL_WORK["page faults"].fullmatch(frame):
            return "page faults"
    if any(map(_CALL_ENTRY.fullmatch, frames)):
        return "system call entry and exit"
    return "the kernel" if _is_unnamed(frames[-1]) else frames[-1]


def _is_system(frame: str, origins: Mapping[str, Origin]) -> bool:
    if frame.endswith(KERNEL_MARK) or _STANDARD_LIBRARY.match(frame):
        return True
    return frame in origins and is_system_library(origins[frame].file)


def _caller(stack: Stack, origins: Mapping[str, Origin]) -> str:
    """Returns the innermost of the user's functions. Past an unnamed frame, a stack is noise."""
    for frame in reversed(stack[1:]):  # the root is the process's name
        if not _is_system(frame, origins):
            return "" if _is_unnamed(frame) else _shown(frame)
    return ""
