"""Runs the generator into its verifier."""

import functools
import json
import subprocess

import pytest

from bytelab.install import lab
from folders import ROOT
from pipelines import shell
from preloads import preload_library

SOURCES = ROOT / "workloads"


def assert_right(options, start, lines, through="", prefix="", **shell_options):
    """Returns the generator's facts, with its messages as `said`.

    fizzbuzz-verify is the plain reference for lengths at which Python's would be slow.
    """
    writer = f"({prefix} fizzbuzz {options} --start {start} --lines {lines} --report-fd 2)"
    done = shell(f"{writer} {through} | fizzbuzz-verify --start {start}", **shell_options)
    assert int(done.stdout) == lines
    *said, record = done.stderr.decode().splitlines()
    return json.loads(record)["facts"] | {"said": said}


@functools.cache
def _why_no_cow():
    command = [lab.bin_dir() / "fizzbuzz", "--renew=cow", "--lines=0"]
    return subprocess.run(command, capture_output=True, text=True).stderr


def require_cow():
    if _why_no_cow():
        pytest.skip(_why_no_cow())


def preload(folder, source):
    """A prefix under which the C functions in `source` replace the C library's."""
    return f"LD_PRELOAD={preload_library(folder, source)}"
