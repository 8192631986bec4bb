#!/usr/bin/env python3
"""Writes to stdout, a pipe, until the reader leaves. Byte i of each buffer is i % 251."""

import argparse
import itertools
import os

import workload
import workload_pipes as pipes


def write(buffers: list[pipes.Buffer]) -> None:
    refusals = 0
    for buffer in itertools.cycle(buffers):
        rest = buffer.view
        while rest:
            try:
                rest = rest[os.write(1, rest) :]
            except BlockingIOError:
                refusals = pipes.refused(refusals)


def lend(buffers: list[pipes.Buffer], flags: int) -> None:
    size, refusals = len(buffers[0].view), 0
    for buffer in itertools.cycle(buffers):
        sent = 0
        while sent < size:
            if (moved := buffer.vmsplice(1, sent, size, flags)) < 0:
                refusals = pipes.refused(refusals)
            else:
                sent += moved


def parse() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__)
    add = parser.add_argument
    add("--via", choices=["write", "vmsplice"], default="write", help="the system call")
    add("--buffer", type=workload.size, default="256K", help="bytes offered in one call")
    add("--pipe-size", type=workload.size, default=0, help="the pipe's capacity")
    add("--layout", choices=["one", "separate"], default="one", help="one buffer, or two in turn")
    add("--offset", type=workload.size, default=0, help="a buffer starts this far into a page")
    add("--huge", action="store_true", help="use transparent huge pages")
    add("--busy", action="store_true", help="spin on a full pipe instead of sleeping")
    options = parser.parse_args()
    if not 0 < options.buffer <= 1 << 30 or options.offset >= 4096:
        parser.error("--buffer must be from 1 to 1G, and --offset below 4096")
    try:
        pipes.require_pipe_size(1, options.pipe_size)
    except ValueError as error:
        parser.error(str(error))
    return options


def main() -> None:
    options = parse()
    count = 1 if options.layout == "one" else 2
    buffers = [pipes.Buffer(options.buffer, options.huge, options.offset) for _ in range(count)]
    for buffer in buffers:
        buffer.view[:] = workload.pattern(options.buffer)
    if options.huge:
        pipes.require_huge(count * options.buffer)
    try:
        if options.via == "write":
            os.set_blocking(1, not options.busy)
            write(buffers)
        else:
            lend(buffers, os.SPLICE_F_NONBLOCK if options.busy else 0)
    except BrokenPipeError:
        pass
    except OSError as error:
        pipes.fail_splicing(options.via, error)


if __name__ == "__main__":
    main()
