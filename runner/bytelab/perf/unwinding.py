"""Lets perf unwind stacks that have no frame pointers, from a copy of the top of each."""

import contextlib
import ctypes
from collections.abc import Iterator

_ASK, _ADDR_NO_RANDOMIZE = 0xFFFFFFFF, 0x40000


@contextlib.contextmanager
def unwinding() -> Iterator[list[str]]:
    """Yields the options for `perf record`, which hold for what this thread starts meanwhile.

    perf keeps a process's mappings from before its exec, and with libunwind it takes the lowest
    libc among them for the real one. So the lab's own are left out, and addresses are not
    randomised: a program with more libraries than its launchers then has the lowest.
    """
    personality = ctypes.CDLL(None).personality
    personality.argtypes = [ctypes.c_ulong]
    usual = personality(_ASK)
    personality(usual | _ADDR_NO_RANDOMIZE)
    try:
        yield ["--call-graph=dwarf,4096", "--synth=no"]
    finally:
        personality(usual)
