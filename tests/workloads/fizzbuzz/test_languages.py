"""The fast generators in Rust and Python."""

import fcntl
import os
import subprocess
import time

import pytest
from fizzbuzz_runs import HOARD, STARTS, reference
from hypothesis import given, settings
from hypothesis import strategies as st

from pipelines import refusing, shell

PROGRAMS = ["fizzbuzz-rs", "fizzbuzz-rs --threads 2", "fizzbuzz-rs --threads 5", "fizzbuzz.py"]
MODES = st.sampled_from(["safe", "reuse", "write"])
# Just before a carry through many digits, or before the numbers get longer.
EDGES = st.builds(
    lambda digits, lead, back: max(0, lead * 10**digits - back),
    st.integers(1, 18),
    st.sampled_from([1, 2, 9]),
    st.integers(0, 1_500_000),
)


def verified(program, start, lines, through="", status=0):
    writer = f"{program} --start {start} --lines {lines}"
    return shell(f"{writer} {through} | fizzbuzz-verify --start {start}", status=status)


@pytest.mark.parametrize("program", PROGRAMS)
@settings(max_examples=15)
@given(MODES, STARTS, st.integers(0, 40) | st.integers(0, 120_000))
def test_short_streams_equal_the_reference(program, mode, start, lines):
    done = shell(f"{program} --mode {mode} --start {start} --lines {lines}")
    assert done.stdout == reference(start, lines)


@pytest.mark.parametrize("program", PROGRAMS)
@settings(max_examples=20)
@given(MODES, STARTS | EDGES, st.integers(1_000_000, 4_000_000))
def test_long_streams_are_right_and_safe_mode_through_a_hoarder(program, mode, start, lines):
    through = HOARD if mode == "safe" else ""
    assert int(verified(f"{program} --mode {mode}", start, lines, through).stdout) == lines


@pytest.mark.parametrize("program", PROGRAMS)
def test_the_default_survives_a_hoarder_and_reuse_mode_does_not(program):
    assert verified(program, 2**63, 3_000_000, HOARD).stdout == b"3000000\n"
    assert b"wrong bytes" in verified(f"{program} --mode reuse", 1, 3_000_000, HOARD, 1).stderr


@pytest.mark.parametrize("program", PROGRAMS)
def test_reuse_mode_waits_for_a_reader_that_lags(bin_dir, program):
    """Its first batches are short, so a pipe holds more of them than the ring does."""
    name, *options = program.split()
    command = [bin_dir / name, *options, "--mode=reuse", "--lines=900000"]
    with subprocess.Popen(command, stdout=subprocess.PIPE) as process:
        text = os.read(process.stdout.fileno(), 1)
        time.sleep(0.1)
        assert fcntl.fcntl(process.stdout, fcntl.F_GETPIPE_SZ) == 1 << 20
        assert text + process.stdout.read() == reference(1, 900_000)
    assert process.returncode == 0


@pytest.mark.parametrize("program", PROGRAMS)
@pytest.mark.parametrize("mode", ["safe", "reuse"])
def test_it_ends_quietly_when_the_reader_leaves(program, mode):
    done = shell(f"{program} --mode {mode} | (head -n 3; sleep 0.05)")
    assert (done.stdout, done.stderr) == (b"1\n2\nFizz\n", b"")


@pytest.mark.parametrize("program", ["fizzbuzz-rs", "fizzbuzz.py"])
def test_a_file_gets_write_and_errors_are_loud(program, tmp_path):
    shell(f"{program} --mode reuse --lines 500000 >out", cwd=tmp_path)
    assert (tmp_path / "out").read_bytes() == reference(1, 500_000)
    assert b"No space left" in shell(f"{program} >/dev/full", status=1).stderr
    assert b"at most 2^63" in shell(f"{program} --start {2**63 + 1}", status=2).stderr
    assert b"vmsplice is refused" in shell(f"{refusing('vmsplice')} {program}", status=77).stderr
