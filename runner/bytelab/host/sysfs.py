"""Reads the kernel's small text files, any of which may be absent."""

import re
from pathlib import Path

MAX_CPUS = 8192


def read(path: str | Path) -> str | None:
    try:
        return Path(path).read_text(errors="replace").strip("\0\n\t ")
    except OSError:
        return None


def read_int(path: str | Path) -> int | None:
    text = read(path)
    return int(text) if text and text.lstrip("-").isdigit() else None


def read_choice(path: str | Path) -> str | None:
    """The bracketed word of `always [madvise] never`."""
    match = re.search(r"\[(\S+)\]", read(path) or "")
    return match[1] if match else None


def read_fields(path: str | Path) -> dict[str, str]:
    """The first value of each `key: value` line, as in /proc/cpuinfo."""
    pairs = (line.partition(":") for line in reversed((read(path) or "").splitlines()))
    return {key.strip(): value.strip() for key, _, value in pairs}


def read_stat(task: int) -> list[str]:
    """The fields of a process's stat that follow its name, or none once it has gone."""
    return (read(f"/proc/{task}/stat") or "").rpartition(")")[2].split()


def parse_cpu_list(text: str) -> list[int]:
    """`2,4-6` in the order written. Raises ValueError for anything else."""
    cpus: list[int] = []
    for part in text.split(",") if text.strip() else []:
        first, dash, last = part.partition("-")
        low, high = int(first), int(last if dash else first)
        if not low <= high < MAX_CPUS:
            raise ValueError(part)
        cpus += range(low, high + 1)
    return list(dict.fromkeys(cpus))


def format_cpu_list(cpus: list[int]) -> str:
    return ",".join(map(str, cpus))
