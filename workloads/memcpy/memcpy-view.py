#!/usr/bin/env python3
"""Times slice assignment between two memoryviews, at each size and offset.

An option with several values is a coordinate of the records.
"""

import argparse
import ctypes
import itertools
import math
import mmap
import random
import sys
import time

import workload

BATCHES = 16
UNWRITTEN = b"\xff"
ROOM = 1 << 15
PAGE = 4096
MAX_POINTS = 100_000


def elapsed(dst: memoryview, src: memoryview, count: int) -> int:
    start = time.perf_counter_ns()
    for _ in range(count):
        dst[:] = src
    return time.perf_counter_ns() - start


def map_arena(largest: int) -> memoryview:
    """Room for a source and a destination, with a present page before and after each."""
    flags = mmap.MAP_PRIVATE | mmap.MAP_POPULATE
    return memoryview(mmap.mmap(-1, 2 * gap(largest) + 2 * PAGE, flags=flags))[PAGE:]


def gap(size: int) -> int:
    """From the page in which the source begins to that of the destination."""
    return (-(-size // PAGE) + 2) * PAGE


def measure(arena: memoryview, point: dict[str, int], budget_ns: int) -> dict[str, object]:
    """A record's measurement, after a warm-up."""
    size = point["size"]
    src, dst = arena[point["src"] :][:size], arena[gap(size) + point["dst"] :][:size]
    src[:] = expected = workload.pattern(size)
    dst[:] = UNWRITTEN * size
    count = 1
    while elapsed(dst, src, count) < budget_ns // BATCHES:
        count *= 2
    ns = ops = 0
    with workload.counted() as counts:
        start_ns = time.monotonic_ns()
        while ns <= budget_ns:
            ns += elapsed(dst, src, count)
            ops += count
    if bytes(dst) != expected:
        sys.exit(f"memcpy-view.py: wrong bytes in a copy of {size}")
    source, destination = (ctypes.addressof(ctypes.c_char.from_buffer(end)) for end in (src, dst))
    facts = {"distance": (destination - source) % PAGE}
    return {
        "bytes": ops * size,
        "ns": ns,
        "ops": ops,
        "start_ns": start_ns,
        "facts": facts,
        **counts,
    }


def check(rng: random.Random) -> None:
    """Random slices arrive whole, and their surroundings stay as they were."""
    source = rng.randbytes(ROOM)
    for _ in range(500):
        size = rng.randrange(ROOM >> rng.randrange(12))
        src, dst = rng.randint(0, ROOM - size), rng.randint(0, ROOM - size)
        target = bytearray(ROOM)
        elapsed(memoryview(target)[dst : dst + size], memoryview(source)[src : src + size], 1)
        if target != bytes(dst) + source[src : src + size] + bytes(ROOM - dst - size):
            sys.exit(f"memcpy-view.py: wrong bytes in a copy of {size} from {src} to {dst}")


def size_list(text: str) -> list[int]:
    return [workload.size(item) for item in text.split(",")]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--size", type=size_list, default="4K", help="bytes a copy, such as 64,4K")
    parser.add_argument("--src", type=size_list, default="0", help="page offsets of the source")
    parser.add_argument("--dst", type=size_list, default="0", help="those of the destination")
    parser.add_argument("--time", type=int, default=100, help="milliseconds, for all the points")
    parser.add_argument("--seed", type=int, default=0, help="decides the order of the points")
    parser.add_argument("--check", action="store_true", help="check random copies instead")
    parser.add_argument("--report-fd", type=int, help="where JSON records go")
    options = parser.parse_args()
    if min(options.size) < 1 or max(options.size) > 1 << 30 or options.time < 1:
        parser.error("--size must be from 1 to 1G, and --time above 0")
    if max(*options.src, *options.dst) >= PAGE:
        parser.error(f"--src and --dst must be from 0 to {PAGE - 1}")
    rng = random.Random(options.seed)
    if options.check:
        check(rng)
        return
    axes = {"size": options.size, "src": options.src, "dst": options.dst}
    if math.prod(map(len, axes.values())) > MAX_POINTS:
        parser.error(f"over {MAX_POINTS} points; split the sweep")
    points = [dict(zip(axes, each, strict=True)) for each in itertools.product(*axes.values())]
    arena = map_arena(max(options.size))
    for warm_ns, timed_ns in workload.turns(options.time):
        rng.shuffle(points)
        measure(arena, points[0], warm_ns)
        for point in points:
            measured = measure(arena, point, timed_ns // len(points))
            varied = {key: value for key, value in point.items() if axes[key][1:]}
            workload.emit(options.report_fd, point=varied, **measured)


if __name__ == "__main__":
    main()
