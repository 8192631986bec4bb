#!/usr/bin/env python3
"""Times slice assignment between two memoryviews, which both begin a page."""

import argparse
import mmap
import random
import sys
import time

import workload

BATCHES = 16
UNWRITTEN = b"\xff"
ROOM = 1 << 15


def elapsed(dst: memoryview, src: memoryview, count: int) -> int:
    start = time.perf_counter_ns()
    for _ in range(count):
        dst[:] = src
    return time.perf_counter_ns() - start


class Buffers:
    """A source and a destination, each with a present page before and after it."""

    def __init__(self, size: int) -> None:
        page = mmap.PAGESIZE
        second = (-(-size // page) + 3) * page
        flags = mmap.MAP_PRIVATE | mmap.MAP_POPULATE
        arena = memoryview(mmap.mmap(-1, 2 * second, flags=flags))
        self.src, self.dst = arena[page : page + size], arena[second : second + size]
        self.src[:] = self.expected = workload.pattern(size)


def measure(buffers: Buffers, budget_ns: int) -> dict[str, object]:
    """A record's measurement, after a warm-up."""
    src, dst, size = buffers.src, buffers.dst, len(buffers.src)
    dst[:] = UNWRITTEN * size
    count = 1
    while elapsed(dst, src, count) < budget_ns // BATCHES:
        count *= 2
    ns = ops = 0
    with workload.counted() as counts:
        while ns <= budget_ns:
            ns += elapsed(dst, src, count)
            ops += count
    if bytes(dst) != buffers.expected:
        sys.exit(f"memcpy-view.py: wrong bytes in a copy of {size}")
    return {"bytes": ops * size, "ns": ns, "ops": ops, **counts}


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
    parser.add_argument("--time", type=int, default=100, help="milliseconds, for all the sizes")
    parser.add_argument("--seed", type=int, default=0, help="decides the order of the sizes")
    parser.add_argument("--check", action="store_true", help="check random copies instead")
    parser.add_argument("--report-fd", type=int, help="where JSON records go")
    options = parser.parse_args()
    if min(options.size) < 1 or max(options.size) > 1 << 30 or options.time < 1:
        parser.error("--size must be from 1 to 1G, and --time above 0")
    rng = random.Random(options.seed)
    if options.check:
        check(rng)
        return
    pairs = [Buffers(size) for size in options.size]
    for warm_ns, timed_ns in workload.turns(options.time):
        rng.shuffle(pairs)
        measure(pairs[0], warm_ns)
        for buffers in pairs:
            measured = measure(buffers, timed_ns // len(pairs))
            workload.emit(options.report_fd, point={"size": len(buffers.src)}, **measured)


if __name__ == "__main__":
    main()
