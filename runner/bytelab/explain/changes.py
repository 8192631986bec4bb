"""The changes that can stand for a fix without touching the source."""

import os
from collections.abc import Set
from dataclasses import dataclass

from bytelab.explain.machine import Machine
from bytelab_analysis.units import format_size

_STDIO_BUFFER = 64 << 10
_LARGE_BLOCK = 32 << 10
_KEEP_MEMORY = f"glibc.malloc.mmap_threshold={32 << 20}:glibc.malloc.trim_threshold={1 << 30}"
_WHY_NOT = {
    "frequent-sync": "dropping or joining syncs would weaken what the program promises to keep",
    "sleeping": "the pauses may be meant, and skipping them would change what the program does",
    "vmsplice-reuse": "it is a risk to correctness, which no timing can show",
}


@dataclass(frozen=True)
class Change:
    title: str
    env: dict[str, str]  # BYTELAB_FIX_* is read by tools/tracer/fixes.c
    preloaded: bool = True  # whether it needs that library, and so a dynamically linked program


def change_for(kind: str, machine: Machine, met: Set[str]) -> Change | str:
    """Or the reason why there is none. `met` is what the trace saw the command do."""
    if kind == "small-pipe":
        size = machine.best_pipe_size
        return Change(f"pipes of {format_size(size)}", {"BYTELAB_FIX_PIPE_SIZE": str(size)})
    if kind == "nagle":
        return Change("TCP_NODELAY", {"BYTELAB_FIX_NODELAY": "1"})
    if kind == "offset-cliff":
        env = {"BYTELAB_FIX_PAGE_ALIGN": str(_LARGE_BLOCK)}
        return Change("malloc's large blocks at the start of a page", env)
    if kind == "small-io" and "sync" in met:
        return "the program syncs, and a buffer would keep back bytes that it takes to be stored"
    if kind == "small-io":
        env = {"BYTELAB_FIX_STDIO": str(_STDIO_BUFFER), "PYTHONUNBUFFERED": ""}
        return Change(f"stdio with full buffers of {format_size(_STDIO_BUFFER)}", env)
    if kind == "page-faults":
        huge = "glibc.malloc.hugetlb=1" * machine.huge_pages
        tunables = ":".join(filter(None, (os.environ.get("GLIBC_TUNABLES"), _KEEP_MEMORY, huge)))
        title = "a malloc that keeps freed memory" + " and asks for huge pages" * bool(huge)
        return Change(title, {"GLIBC_TUNABLES": tunables}, preloaded=False)
    return _WHY_NOT.get(kind, "no change from outside stands for this fix")
