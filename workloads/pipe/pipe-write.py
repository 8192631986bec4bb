#!/usr/bin/env python3
"""Writes one buffer to stdout again and again, the plain Python way. Byte i is i % 251."""

import argparse
import contextlib
import os

import workload


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--buffer", type=workload.size, default="256K", help="bytes a call")
    buffer = memoryview(workload.pattern(parser.parse_args().buffer))
    if not buffer:
        parser.error("--buffer must be above 0")
    with contextlib.suppress(BrokenPipeError):
        while True:
            rest = buffer
            while rest:
                rest = rest[os.write(1, rest) :]


if __name__ == "__main__":
    main()
