#!/usr/bin/env python3
"""Reads a whole file into memory, to be timed from outside."""

# Imports are part of what is timed, so each waits until it is needed.
import os
import sys

PAGE = 4096


def read_with_open(path: str) -> bytes:
    with open(path, "rb") as file:
        return file.read()


def read_at_page_offset(path: str, offset: int) -> memoryview:
    """A new mapping starts a page and is untouched, as a large buffer from malloc is."""
    import mmap

    with open(path, "rb") as file:
        size = os.fstat(file.fileno()).st_size
        buffer = memoryview(mmap.mmap(-1, offset + size + 1, flags=mmap.MAP_PRIVATE))[offset:-1]
        return buffer[: file.readinto(buffer)]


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


def verify(data: bytes | memoryview, path: str, report_fd: int | None) -> None:
    import ctypes

    import workload

    if bytes(data) != workload.pattern(os.path.getsize(path)):
        sys.exit("fsread.py: wrong bytes: the file is not the pattern")
    if isinstance(data, bytes):
        address = ctypes.cast(ctypes.c_char_p(data), ctypes.c_void_p).value or 0
    else:
        address = ctypes.addressof((ctypes.c_char * len(data)).from_buffer(data))
    workload.emit(report_fd, facts={"buffer_offset": address % PAGE})


def main() -> None:
    match sys.argv[1:]:  # the forms that the lab times go without argparse
        case ["--via", via, "--file", path] if via in READERS and os.path.isfile(path):
            READERS[via](path)
            return
        case ["--page-offset", offset, "--file", path] if (
            offset.isdecimal() and int(offset) < PAGE and os.path.isfile(path)
        ):
            read_at_page_offset(path, int(offset))
            return

    import argparse

    import workload

    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--via", choices=READERS, default="open")
    parser.add_argument(
        "--page-offset", type=workload.size, help="start the buffer this far into a page"
    )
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
    data: bytes | memoryview
    if options.page_offset is None:
        data = READERS[options.via](options.file)
    elif options.page_offset < PAGE and options.via == "open":
        data = read_at_page_offset(options.file, options.page_offset)
    else:
        parser.error(f"--page-offset must be below {PAGE}, and does not go with --via opendal")
    if options.verify:
        verify(data, options.file, options.report_fd)


if __name__ == "__main__":
    main()
