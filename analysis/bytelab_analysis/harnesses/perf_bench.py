"""Reads `perf bench` in its default format. Each of its suites words its result in its own way."""

import re
from collections.abc import Iterator
from dataclasses import replace

from bytelab_analysis.harnesses.reading import (
    BYTE_RATE,
    NS_IN,
    NUMBER,
    OPERATION_RATE,
    TIME,
    TIME_UNIT,
    Reading,
    printed,
    short_lines,
)
from bytelab_analysis.model import Scale

_RUNNING = re.compile(r"# Running '?([\w-]+/[\w-]+)'? benchmark")
_FUNCTION = re.compile(r"# function '([^']+)'")
_EXECUTED = re.compile(r"# Executed ([\d,]{1,24}) ")
_THREADS = re.compile(r"Run summary \[PID \d+\]: (\d{1,6}) threads")
# A thread's operations were divided by these whole seconds, so the product gives them back.
_EACH_THREAD = re.compile(r"Averaged (\d{1,12}) operations/sec \S+ \S+ total secs = (\d{1,6})\b")
_BYTE_RATE = re.compile(rf"({NUMBER}) (?:([KMG])B|bytes)/sec")
_CYCLES = re.compile(rf"({NUMBER}) cycles/byte")
_EACH = re.compile(rf"({NUMBER}) usecs/op")
_AVERAGED = re.compile(rf"Averaged ({NUMBER}) (?:(\w+) )?operations")
_WAKING = re.compile(rf"(?:Wokeup|Requeued|Avg per-thread latency).* in ({NUMBER}) (ms)")
_TOOK = re.compile(rf"Average (.+?) took: ({NUMBER}) ({TIME_UNIT})\b")
_TOTAL = re.compile(rf"Total time: ({NUMBER}) \[sec\]")


def read(text: str) -> Iterator[Reading]:
    _, *parts = _RUNNING.split(text)
    for name, output in zip(parts[::2], parts[1::2], strict=True):
        found = list(_results(name, output))
        if not found and (total := _TOTAL.search(output)):
            found = [printed(name, total[1], TIME, 1e9)]
        done = _operations(output)
        yield from (replace(reading, operations=done) for reading in found)


def _operations(output: str) -> int:
    """How many the whole run did, or 0 if the output does not tell."""
    if executed := _EXECUTED.search(output):
        return int(executed[1].replace(",", ""))
    threads, each = _THREADS.search(output), _EACH_THREAD.search(output)
    return int(threads[1]) * int(each[1]) * int(each[2]) if threads and each else 0


def _results(benchmark: str, output: str) -> Iterator[Reading]:
    name = benchmark
    for line in map(str.strip, short_lines(output)):
        if found := _FUNCTION.match(line):
            name = f"{benchmark}/{found[1]}"
        elif found := _BYTE_RATE.match(line):
            yield printed(name, found[1], BYTE_RATE, 1024 ** " KMG".index(found[2] or " "))
        elif found := _CYCLES.match(line):
            yield printed(name, found[1], Scale("cycles/B", "lower"))
        elif found := _EACH.match(line):
            yield printed(name, found[1], TIME, 1e3)
        elif found := _AVERAGED.match(line):
            yield printed(f"{name}/{found[2]}" if found[2] else name, found[1], OPERATION_RATE)
        elif found := _WAKING.match(line):
            yield printed(name, found[1], TIME, NS_IN[found[2]])
        elif found := _TOOK.match(line):
            yield printed(f"{name}/{found[1]}", found[2], TIME, NS_IN[found[3]])
