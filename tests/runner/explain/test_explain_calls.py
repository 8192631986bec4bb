"""A call returns the same with and without tracing, whatever signals arrive during it."""

import re
import subprocess
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from bytelab.install import lab

SOURCE = Path(__file__).parent / "blocking.c"
CALLS = re.findall(r"CALL\((\w+)\),", SOURCE.read_text())
NOISES = ["none", "child", "winch", "ignored", "cont", "handled"]
WAYS = ["watched", "free", "threads"]
STEPS = st.tuples(*map(st.sampled_from, (CALLS, NOISES, WAYS))).map(":".join)


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("blocking")
    flags = ["-O1", "-D_GNU_SOURCE", "-pthread", "-Wall", "-Wextra", "-Werror"]
    subprocess.run(["cc", *flags, "-o", folder / "blocking", SOURCE], check=True)
    return folder


def results(folder, steps, traced):
    """The tracer is run by itself: the lab around it takes a second to start."""
    with (folder / "events").open("wb") as events:
        tracer = [lab.bin_dir() / "explain-watch", str(events.fileno()), "sample"]
        done = subprocess.run(
            [*(tracer if traced else []), "./blocking", *steps],
            cwd=folder,
            pass_fds=[events.fileno()],
            stdin=subprocess.DEVNULL,
            capture_output=True,
            text=True,
            timeout=120,
        )
    lines = done.stdout.splitlines()
    assert (done.stderr, len(lines)) == ("", len(steps))
    return lines


@pytest.mark.parametrize("call", CALLS)
def test_a_call_is_cut_only_by_a_signal_that_the_program_heeds(folder, call):
    steps = [f"{call}:{noise}" for noise in ("winch:watched", "ignored:free", "handled:free")]
    untraced = results(folder, steps, traced=False)
    assert results(folder, steps, traced=True) == untraced
    assert all(line.endswith("peer 0") for line in untraced)


@settings(max_examples=20)
@given(st.lists(STEPS, min_size=1, max_size=6))
def test_a_random_program_of_calls_signals_and_children_has_the_same_results(folder, steps):
    assert results(folder, steps, traced=True) == results(folder, steps, traced=False)
