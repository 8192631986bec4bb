#!/usr/bin/env python3
"""Reads a whole file into memory, to be timed from outside."""

# Imports are part of what is timed, so each waits until it is needed.
import os
import sys


def read_with_open(path: str) -> bytes:
    with open(path, "rb") as file:
        return file.read()


def read_with_opendal(path: str) -> bytes:
    try:
        import opendal
    except ImportError:
        print(
            "OpenDAL's Python binding is not installed; run `make setup ARGS=--full`, "
            "or pip install opendal",
            file=sys.stderr,
        )
        sys.exit(77)
    return bytes(opendal.Operator("fs", root="/").read(os.path.abspath(path)))


READERS = {"open": read_with_open, "opendal": read_with_opendal}


def verify(data: bytes, path: str, report_fd: int | None) -> None:
    import ctypes

    import workload

    if data != workload.pattern(os.path.getsize(path)):
        sys.exit("fsread.py: wrong bytes: the file is not the pattern")
    address = ctypes.cast(ctypes.c_char_p(data), ctypes.c_void_p).value or 0
    workload.emit(report_fd, facts={"buffer_offset": address % 4096})


def main() -> None:
    match sys.argv[1:]:
        case ["--via", via, "--file", path] if via in READERS and os.path.isfile(path):
            READERS[via](path)  # the form that the lab times, which goes without argparse
            return

    import argparse

    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--via", choices=READERS, default="open")
    parser.add_argument("--file", required=True, help="what to read")
    parser.add_argument(
        "--verify",
        action="store_true",
        help="compare it with fsread-make's bytes, and report their page offset",
    )
    parser.add_argument("--report-fd", type=int, help="where the JSON record goes")
    options = parser.parse_args()
    if not os.path.isfile(options.file):
        parser.error(f"--file: {options.file} is not a file; fsread-make writes one")
    data = READERS[options.via](options.file)
    if options.verify:
        verify(data, options.file, options.report_fd)


if __name__ == "__main__":
    main()
