"""Runs the generator into its verifier."""

import functools
import json
import subprocess

import pytest
from hypothesis import strategies as st

from bytelab.install import lab
from folders import ROOT
from pipelines import shell
from preloads import preload_library

SOURCES = ROOT / "workloads"
HOARD = "| pipe-hoard --aside 24M"
START = 10**10
# As likely to have 3 digits as 19, and often on the edge of a block of 10,000 lines.
STARTS = st.tuples(
    st.integers(0, 63).flatmap(lambda bits: st.integers(0, 1 << bits)), st.sampled_from([1, 10_000])
).map(lambda pair: pair[0] - pair[0] % pair[1])


def reference(start, lines):
    words = (
        "Fizz" * (n % 3 == 0) + "Buzz" * (n % 5 == 0) or n for n in range(start, start + lines)
    )
    return "".join(f"{word}\n" for word in words).encode()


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
