"""What the Python workloads share: sizes, the byte pattern, records and turns."""

import json
import os
import re
from collections.abc import Iterator

PATTERN_PERIOD = 251


def size(text: str) -> int:
    """Read 4096, 0x20, 256K or 1MiB; for argparse's `type=`."""
    match = re.fullmatch(r"(0x[0-9a-f]+|\d+) *(?:([kmgt])(?:i?b)?|b)?", text.lower())
    if not match:
        raise ValueError(text)
    number, unit = match.groups()
    return int(number, 16 if "x" in number else 10) << 10 * " kmgt".index(unit or " ")


def pattern(length: int) -> bytes:
    """Byte i is i % PATTERN_PERIOD, as in the C workloads."""
    return (bytes(range(PATTERN_PERIOD)) * (length // PATTERN_PERIOD + 1))[:length]


def emit(fd: int | None, **record: object) -> None:
    """Report one record on `fd` (--report-fd), else on $BYTELAB_REPORT_FD, else on stderr."""
    if fd is None:
        fd = int(os.environ.get("BYTELAB_REPORT_FD", 2))
    os.write(fd, json.dumps(record).encode() + b"\n")


def turns(time_ms: int) -> Iterator[tuple[int, int]]:
    """The nanoseconds to work untimed, then timed, in each turn that the lab hands out (turns.h).

    Run by hand, a workload has one turn, of `time_ms`.
    """
    if not (channel := os.environ.get("BYTELAB_TURN_FD")):
        yield 0, time_ms * 1_000_000
        return
    while os.write(int(channel), b"\n") and (line := os.read(int(channel), 64)):
        warm_ns, timed_ns = map(int, line.split())
        yield warm_ns, timed_ns
