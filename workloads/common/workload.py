"""What the Python workloads share: sizes, the byte pattern, records and turns."""

import contextlib
import json
import os
import re
import struct
import sys
import time
from collections.abc import Iterator
from typing import NoReturn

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


def skip(reason: str) -> NoReturn:
    """Exit 77: this cannot run here. Give the reason and the remedy."""
    print(f"{os.path.basename(sys.argv[0])}: {reason}", file=sys.stderr)
    sys.exit(77)


def emit(fd: int | None, **record: object) -> None:
    """Report one record on `fd` (--report-fd), else on $BYTELAB_REPORT_FD, else on stderr."""
    if fd is None:
        fd = int(os.environ.get("BYTELAB_REPORT_FD", 2))
    os.write(fd, json.dumps(record).encode() + b"\n")


@contextlib.contextmanager
def counted() -> Iterator[dict[str, list[int]]]:
    """Reads the hardware counters around a timed part (counters.h). Give `emit` what it yields."""
    fds = [int(fd) for fd in os.environ.get("BYTELAB_COUNTER_FDS", "").split()]

    def read() -> list[int]:
        return [word for fd in fds for word in struct.unpack("3Q", os.read(fd, 24))]

    members: dict[str, list[int]] = {}
    before, began = read(), time.perf_counter_ns()
    yield members
    ns, after = time.perf_counter_ns() - began, read()
    if fds:
        members["counters"] = [1, ns, *(after[at] - word for at, word in enumerate(before))]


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
