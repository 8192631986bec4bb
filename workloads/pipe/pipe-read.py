#!/usr/bin/env python3
"""Drains stdin, a pipe, until it ends or a limit is reached, and reports how fast."""

import argparse
import os
import sys
import time
from collections.abc import Callable

import workload
import workload_pipes as pipes

ENDLESS = 1 << 63


class Reader:
    def __init__(self, options: argparse.Namespace) -> None:
        self.position, self.limit = 0, options.bytes or ENDLESS
        self._size, self._period = options.buffer, options.period or ENDLESS
        self._checks, self._splices = options.expect == "pattern", options.via == "splice"
        self._sink = (
            os.memfd_create("spliced") if self._checks else os.open(os.devnull, os.O_WRONLY)
        )
        self._buffer = buffer = pipes.Buffer(self._size, huge=False)
        buffer.view[:] = bytes(self._size)  # page faults happen here
        flags = os.SPLICE_F_NONBLOCK if options.busy else 0
        ways: dict[str, Callable[[int], int]] = {
            "read": lambda size: os.readv(0, [buffer.view[:size]]),
            "splice": lambda size: os.splice(0, self._sink, size, None, 0, flags),
            "vmsplice": lambda size: buffer.vmsplice(0, 0, size, flags),
        }
        self._take = ways[options.via]

    def _verify(self, count: int) -> None:
        taken = os.pread(self._sink, count, 0) if self._splices else self._buffer.view[:count]
        done = 0
        while done < count:
            phase = (self.position + done) % self._period
            length, lead = min(count - done, self._period - phase), phase % workload.PATTERN_PERIOD
            if taken[done : done + length] != workload.pattern(lead + length)[lead:]:
                sys.exit(f"pipe-read.py: wrong bytes: after byte {self.position + done}")
            done += length

    def drain(self, least: int, deadline_ns: int) -> bool:
        """Takes at least `least` bytes, and goes on until the deadline. False if it ended."""
        enough, refusals = self.position + least, 0
        while self.position < self.limit:
            try:
                count = self._take(min(self._size, self.limit - self.position))
            except BlockingIOError:
                count = -1
            if count < 0:
                refusals = pipes.refused(refusals)
                continue
            if not count:
                return False
            if self._checks:
                self._verify(count)
            self.position += count
            if self.position >= enough and time.monotonic_ns() >= deadline_ns:
                break
        return True


def parse() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__)
    add, size = parser.add_argument, workload.size
    add("--via", choices=["read", "splice", "vmsplice"], default="read", help="the system call")
    add("--buffer", type=size, default="256K", help="bytes asked for in one call")
    add("--busy", action="store_true", help="spin on an empty pipe instead of sleeping")
    add("--bytes", type=size, default=0, help="stop after this many bytes")
    add("--time", type=size, default=0, help="stop after this many milliseconds")
    add("--expect", choices=["anything", "pattern"], default="anything", help="check every byte")
    add("--period", type=size, default=0, help="the pattern restarts after this many bytes")
    add("--report-fd", type=int, help="where JSON records go")
    options = parser.parse_args()
    if not 0 < options.buffer <= 1 << 30:
        parser.error("--buffer must be from 1 to 1G")
    try:
        pipes.require_pipe_size(0)
    except ValueError as error:
        parser.error(str(error))
    return options


def measure(options: argparse.Namespace) -> None:
    reader = Reader(options)
    if options.time:  # the clock starts after the first bytes, which keeps the writer's set-up out
        reader.drain(1, 0)
    if options.busy and options.via == "read":
        os.set_blocking(0, False)
    for warm_ns, timed_ns in workload.turns(options.time):
        if warm_ns:
            reader.drain(pipes.queued(0) + 1, time.monotonic_ns() + warm_ns)
        before = reader.position
        with workload.counted() as counts:
            start_ns = time.monotonic_ns()
            finished = reader.drain(1, start_ns + timed_ns if timed_ns else ENDLESS)
            ns = time.monotonic_ns() - start_ns
        if not finished and (options.bytes or options.time or not reader.position):
            sys.exit(f"pipe-read.py: the stream ended early, after {reader.position} bytes")
        facts = {"pipe_size": pipes.require_pipe_size(0)} | (
            {"spins": True} if options.busy else {}
        )
        moved = reader.position - before
        workload.emit(
            options.report_fd, bytes=moved, ns=ns, start_ns=start_ns, facts=facts, **counts
        )


def main() -> None:
    options = parse()
    try:
        measure(options)
    except OSError as error:
        pipes.fail_splicing(options.via, error)


if __name__ == "__main__":
    main()
