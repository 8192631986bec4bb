import fcntl
import os
import pty
import socket
import subprocess
import sys
import time
import tty

import pytest
from fizzbuzz_runs import STARTS, assert_right, preload, reference, require_cow
from hypothesis import given, settings
from hypothesis import strategies as st

from pipelines import last_record, refusing, shell

MODES = ["safe", "reuse", "write"]
THREADS = st.sampled_from([1, 2, 3, 4, 9, "auto"])
# Takes only whole records, until the writer has gone.
WHOLE_RECORDS = """
import fcntl, os, select, sys, termios
hangup = select.poll()
hangup.register(0, 0)
while not hangup.poll(0):
    held = int.from_bytes(fcntl.ioctl(0, termios.FIONREAD, bytes(4)), sys.byteorder)
    sys.stdout.buffer.write(os.read(0, held - held % 4099))
sys.stdout.buffer.write(sys.stdin.buffer.read())
"""
# The pipe seems to hold 8 MiB once 10 MiB have gone through it.
GROWING_PIPE = """
#include <sys/syscall.h>
long syscall(long, ...);
static long sent;
long vmsplice(int fd, void *iov, long count, int flags) {
    long done = syscall(SYS_vmsplice, fd, iov, count, flags);
    sent += done > 0 ? done : 0;
    return done;
}
int fcntl(int fd, int command, long value) {
    return command == 1032 && sent > 10 << 20 ? 8 << 20 : syscall(SYS_fcntl, fd, command, value);
}
"""


@settings(max_examples=20)
@given(STARTS | st.integers(1, 18).map(lambda digits: 10**digits - 7), st.integers(0, 20_000))
def test_the_verifier_agrees_with_a_plain_reference(start, lines):
    done = shell(f"fizzbuzz-verify --start {start}", input=reference(start, lines))
    assert int(done.stdout) == lines


def test_the_verifier_notices_damage():
    text = reference(2**63 - 20, 40)
    verify = f"fizzbuzz-verify --start {2**63 - 20}"
    assert shell(verify, input=text).stdout == b"40\n"
    for damaged in (text[:-1], text.replace(b"Buzz", b"buzz"), text.replace(b"808", b"809")):
        assert b"wrong bytes" in shell(verify, input=damaged, status=1).stderr


@pytest.mark.parametrize("mode", MODES)
@settings(max_examples=20)
@given(STARTS, st.integers(0, 100) | st.integers(0, 70_000), THREADS)
def test_short_streams_equal_the_reference(mode, start, lines, threads):
    command = f"fizzbuzz --mode {mode} --threads {threads} --start {start} --lines {lines}"
    assert shell(command).stdout == reference(start, lines)


@pytest.mark.parametrize("mode", MODES)
@pytest.mark.parametrize("digits", range(1, 19))
def test_every_change_of_digit_count_is_right(mode, digits):
    threads = 1 + (digits + MODES.index(mode)) % 4
    around = 400_000 * threads  # enough for every thread to reuse its slots on either side
    assert_right(f"--mode {mode} --threads {threads}", max(1, 10**digits - around), 2 * around)


def maybe(flag, values):
    return st.just("") | values.map(f"--{flag} {{}}".format)


@settings(max_examples=80)
@given(
    st.sampled_from([*MODES, "safe --renew cow"]),
    STARTS,
    st.integers(100_000, 3_000_000),
    THREADS,
    st.tuples(
        maybe("isa", st.just("portable")),
        maybe("blocks", st.integers(1, 12)),
        maybe("slots", st.integers(2, 7)),
        maybe("loop", st.sampled_from(["store", "add"])),
        maybe("prefetch", st.integers(0, 65536)),
        maybe("wait", st.sampled_from(["spin", "eager", "sleep"])),
        maybe("pipe-size", st.sampled_from(["4K", "64K", "256K"])),
        maybe("tune-after", st.integers(0, 1 << 20)),
    ).map(" ".join),
    maybe("route", st.sampled_from(["direct", "staged"])),
)
def test_long_streams_are_right_with_any_tuning(mode, start, lines, threads, tuning, route):
    if "cow" in mode:
        require_cow()
    options = f"--mode {mode} --threads {threads} {tuning} {'' if mode == 'write' else route}"
    assert_right(options, start, lines, "| pipe-hoard" if mode.startswith("safe") else "")


@pytest.mark.parametrize(
    "loop",
    [
        *(
            f"--isa {isa} --loop {loop}"
            for isa in ("portable", "avx2")
            for loop in ("store", "add")
        ),
        "--loop mask256",
        "--loop mask512",
    ],
)
def test_each_loop_carries_through_many_digits(bin_dir, loop):
    if subprocess.run([bin_dir / "fizzbuzz", *loop.split(), "--lines=0"]).returncode == 77:
        pytest.skip(f"this CPU cannot run {loop}")
    assert_right(f"--mode reuse {loop}", 2 * 10**18 - 700_000, 1_400_000)


@pytest.mark.parametrize("threads", [1, 2, 3, 4])
def test_safe_mode_survives_a_reader_that_splices_10_mib_aside(threads):
    assert_right(f"--threads {threads}", 10**9, 3_000_000 * threads, "| pipe-hoard --aside 10M")


def test_reuse_mode_does_not_which_shows_that_the_reader_is_harsh():
    script = "fizzbuzz --mode reuse --lines 3000000 | pipe-hoard --aside 10M | fizzbuzz-verify"
    assert b"wrong bytes" in shell(script, status=1).stderr


@pytest.mark.parametrize(
    "consumer",
    ["pv -q | pv -q | (sleep 0.2; cat)", "tee /dev/null", "pipe-hoard --aside 40M | pv -q"],
)
def test_safe_mode_is_right_through_other_consumers(consumer):
    assert_right("", 1, 3_000_000, f"| {consumer}")


@pytest.mark.parametrize("options", ["", "--mode reuse", "--threads 2 --blocks 1"])
def test_a_reader_that_leaves_a_part_record_in_the_pipe_stops_nothing(tmp_path, options):
    (tmp_path / "records.py").write_text(WHOLE_RECORDS)
    through = f"| {sys.executable} {tmp_path}/records.py"
    assert assert_right(f"{options} --tune-after 0", 10**9, 8_000_000, through)["tuning_trials"]


@pytest.mark.parametrize("mode", MODES)
def test_it_runs_under_a_small_limit_on_data(mode):
    assert_right(f"--mode {mode} --tune-after 0", 1, 3_000_000, prefix="ulimit -d 30000;")


def test_the_record_has_the_digits_of_the_last_number():
    assert [assert_right("", 1, lines)["digits"] for lines in (0, 99, 100)] == [1, 2, 3]


def test_reuse_mode_waits_for_a_late_reader():
    assert_right("--mode reuse", 1, 1_000_000, "| (sleep 0.2; dd status=none bs=100K)")


def test_reuse_mode_is_right_when_the_reader_enlarges_the_pipe_and_then_lags(bin_dir):
    options = ["--mode=reuse", "--pipe-size=64K", f"--start={10**9}", "--lines=900000"]
    with subprocess.Popen([bin_dir / "fizzbuzz", *options], stdout=subprocess.PIPE) as process:
        text = process.stdout.read(3 << 20)
        fcntl.fcntl(process.stdout, fcntl.F_SETPIPE_SZ, 1 << 20)
        time.sleep(0.1)
        assert text + process.stdout.read() == reference(10**9, 900_000)
    assert process.returncode == 0


def test_reuse_mode_fails_if_the_pipe_outgrew_what_it_relied_on(tmp_path):
    """Going past the pipe limit takes a privilege, so a preloaded fcntl pretends."""
    command = (
        f"{preload(tmp_path, GROWING_PIPE)} fizzbuzz --mode reuse --start {10**9} --lines 3000000"
    )
    assert b"enlarged in mid-stream" in shell(f"{command} | cat >/dev/null", status=1).stderr


def test_a_pipe_is_fed_by_vmsplice_and_a_file_by_write(tmp_path):
    command = "fizzbuzz --lines 100000 --report-fd 2"
    assert last_record(shell(f"{command} | cat"))["facts"]["via"] == "vmsplice"
    assert last_record(shell(f"{command} >>out", cwd=tmp_path))["facts"]["via"] == "write"
    assert (tmp_path / "out").read_bytes() == reference(1, 100_000)


def terminal():
    ours, theirs = pty.openpty()
    tty.setraw(theirs)
    return ours, theirs


def non_blocking_pipe():
    ours, theirs = os.pipe()
    os.set_blocking(theirs, False)
    return ours, theirs


@pytest.mark.parametrize(
    "connect", [terminal, non_blocking_pipe, lambda: [s.detach() for s in socket.socketpair()]]
)
def test_other_kinds_of_stdout_get_the_same_bytes(bin_dir, connect):
    ours, theirs = connect()
    expected = reference(1, 300_000)
    with subprocess.Popen([bin_dir / "fizzbuzz", "--lines=300000"], stdout=theirs) as process:
        with open(ours, "rb", closefd=False) as stream:
            assert stream.read(len(expected)) == expected
        assert process.wait() == 0
    os.close(ours)
    os.close(theirs)


@pytest.mark.parametrize("mode", MODES)
@pytest.mark.parametrize("threads", [1, 3])
def test_it_ends_quietly_when_the_reader_leaves(mode, threads):
    done = shell(f"fizzbuzz --mode {mode} --threads {threads} | (head -n 3; sleep 0.05)")
    assert (done.stdout, done.stderr) == (b"1\n2\nFizz\n", b"")


@pytest.mark.parametrize(
    ("command", "status", "message"),
    [
        ("fizzbuzz >/dev/full", 1, "write: No space left on device"),
        ("fizzbuzz >&-", 1, "write: Bad file descriptor"),
        (f"fizzbuzz --start {2**63 + 1}", 2, "at most 2^63"),
        ("fizzbuzz --start -1", 2, "not a size"),
        ("fizzbuzz --lines 1 --time 1", 2, "contradict"),
        ("fizzbuzz --mode reuse --renew cow", 2, "needs --mode safe"),
        ("fizzbuzz --isa avx2 --loop mask512", 2, "has no --loop"),
        ("fizzbuzz --time 1000 | true", 1, "closed the pipe early"),
        ("fizzbuzz --threads 0", 2, "auto, or from 1 to"),
        ("fizzbuzz --threads all", 2, "auto, or from 1 to"),
        ("fizzbuzz --mode write --route staged", 2, "--route needs"),
        ("fizzbuzz --sender-cpu reader >/dev/null", 77, "a pipe whose reader"),
        (f"{refusing('splice')} fizzbuzz --route staged", 77, "use --route direct"),
        (f"{refusing('vmsplice', 'EIO')} fizzbuzz", 1, "vmsplice: Input/output error"),
        (f"{refusing('vmsplice')} fizzbuzz --mode safe", 77, "vmsplice is refused"),
    ],
)
def test_other_errors_are_loud(command, status, message):
    assert message in shell(command, status=status).stderr.decode()


def test_with_no_mode_stated_a_refused_vmsplice_gives_way_to_write_and_says_so():
    done = shell(f"{refusing('vmsplice')} fizzbuzz --lines 100000")
    assert done.stdout == reference(1, 100_000)
    assert b"using write instead" in done.stderr


@pytest.mark.parametrize("mode", MODES)
def test_memory_stays_under_64_mib_a_thread(bin_dir, mode):
    command = [bin_dir / "fizzbuzz", "--mode", mode, "--threads=2", f"--start={2**63}"]
    with subprocess.Popen(command, stdout=subprocess.PIPE) as process:
        shell("pipe-read --via splice --bytes 1G", stdin=process.stdout)
        with open(f"/proc/{process.pid}/status") as status:
            [peak_kib] = [int(line.split()[1]) for line in status if line.startswith("VmHWM")]
    assert peak_kib < 2 * 64 * 1024
