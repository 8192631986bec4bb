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


def measure(size: int, budget_ns: int) -> tuple[int, int]:
    """Nanoseconds and copies, after a warm-up."""
    second = -(-size // mmap.PAGESIZE) * mmap.PAGESIZE
    arena = memoryview(mmap.mmap(-1, second + size, flags=mmap.MAP_PRIVATE))
    src, dst = arena[:size], arena[second:]
    src[:] = expected = workload.pattern(size)
    dst[:] = UNWRITTEN * size
    count = 1
    while elapsed(dst, src, count) < budget_ns // BATCHES:
        count *= 2
    ns = ops = 0
    while ns <= budget_ns:
        ns += elapsed(dst, src, count)
        ops += count
    if bytes(dst) != expected:
        sys.exit(f"memcpy-view.py: wrong bytes in a copy of {size}")
    return ns, ops


def check(chance: random.Random) -> None:
    """Random slices arrive whole, and their surroundings stay as they were."""
    source = chance.randbytes(ROOM)
    for _ in range(500):
        size = chance.randrange(ROOM >> chance.randrange(12))
        src, dst = chance.randint(0, ROOM - size), chance.randint(0, ROOM - size)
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
    chance = random.Random(options.seed)
    if options.check:
        check(chance)
        return
    chance.shuffle(options.size)
    for size in options.size:
        ns, ops = measure(size, options.time * 1_000_000 // len(options.size))
        workload.emit(options.report_fd, point={"size": size}, bytes=ops * size, ns=ns, ops=ops)


if __name__ == "__main__":
    main()
