"""Has Python 3.12 and later show its own functions to perf, through its trampoline."""

import contextlib
import os
import re
from collections.abc import Iterable
from dataclasses import replace

from bytelab.execute.processes.launch import Launch

PREFIX = "py::"  # of a Python function's frame
_FOLDER = re.compile(r"(py::[^:]+:).*/")
_FIRST_LINE = re.compile(rb"[0-9a-fx]+ [0-9a-f]+ py::")


def showing_python_functions(launch: Launch) -> Launch:
    """Any command may start Python, and no other program reads the variable."""
    return replace(launch, env={"PYTHONPERFSUPPORT": "1"} | launch.env)


def without_folder(name: str) -> str:
    """Python names a function with its file's path, which differs between two builds."""
    return _FOLDER.sub(r"\1", name, count=1)


def remove_maps(pids: Iterable[int]) -> set[int]:
    """Python leaves its functions' addresses where perf looks for them. Returns who had."""
    pythons = set()
    for pid in pids:
        path = f"/tmp/perf-{pid}.map"
        with contextlib.suppress(OSError):
            with open(os.open(path, os.O_RDONLY | os.O_NONBLOCK | os.O_NOFOLLOW), "rb") as file:
                first = file.read(64) or b""
            if _FIRST_LINE.match(first):
                pythons.add(pid)
                os.unlink(path)
    return pythons
