"""Streams and round trips between two processes, under the sanitizers."""

import os
import signal
import subprocess
import time
from pathlib import Path

import pytest
from sanitized_transports import ROOT, build, reported, run

from pipelines import refusing

WAYS = ["pipe", "unix", "tcp", "shm"]
ONE_CPU = f"taskset -c {min(os.sched_getaffinity(0))}"
STREAM, ROUNDTRIP = "transport-peer | transport-stream", "transport-peer | transport-roundtrip"


@pytest.fixture(scope="module")
def env(tmp_path_factory):
    return build(tmp_path_factory.getbasetemp() / "transports")


@pytest.mark.parametrize("via", [*WAYS, "vmsplice"])
@pytest.mark.parametrize(("size", "total"), [(61, 50_000), (70_001, 3_000_000)])
def test_a_stream_arrives_whole_through_short_calls(env, via, size, total):
    script = f"{STREAM} --via {via} --size {size} --verify {total} --time 2"
    got = reported(run(env, script, SHORT_CALLS="1"))
    assert got["verified_bytes"] >= total
    assert got["bytes"] == got["ops"] * size
    assert got["cpu_ns"] > 0


@pytest.mark.parametrize("via", WAYS)
@pytest.mark.parametrize("wait", ["sleep", "spin"])
def test_round_trips_on_one_cpu_survive_short_calls_and_small_buffers(env, via, wait):
    options = f"--via {via} --wait {wait} --size 9001 --buffer 4K --verify 20K --trips 5 --time 1"
    script = f"{ONE_CPU} transport-peer | {ONE_CPU} transport-roundtrip {options}"
    got = reported(run(env, script, SHORT_CALLS="1"))
    assert got["ops"] >= 5
    assert got["bytes"] == 2 * 9001 * got["ops"]
    assert 0 < got["latency_p50_ns"] <= got["latency_p99_ns"] <= got["ns"] * 1.01
    assert ("spins" in got, "yields" in got) == (wait == "spin",) * 2


@pytest.mark.parametrize("size", [1, 4095, 4096, 4097, 10_007])
def test_the_ring_wraps_around_at_any_message_size(env, size):
    got = reported(run(env, f"{STREAM} --via shm --buffer 4K --size {size} --verify 100K --time 0"))
    assert got["verified_bytes"] >= 25 * 4096


def test_the_ring_wraps_around_between_spinning_ends(env):
    options = "--via shm --wait spin --buffer 4K --size 3001 --verify 30K --time 0"
    assert reported(run(env, f"{ROUNDTRIP} {options}"))["verified_bytes"] >= 7 * 4096


@pytest.mark.parametrize("size", [64, 4096, 5000, 65536])
def test_vmsplice_reuses_no_buffer_that_a_slow_reader_has_yet_to_read(env, size):
    slowly = "strace -o /dev/null -e trace=read -e inject=read:delay_enter=1000"
    options = f"--via vmsplice --size {size} --buffer 64K --verify {40 * size} --time 0"
    assert reported(run(env, f"{slowly} {STREAM} {options}"))["verified_bytes"] > 40 * size


@pytest.mark.parametrize("program", [STREAM, ROUNDTRIP])
@pytest.mark.parametrize("via", ["pipe", "tcp"])
def test_one_wrong_bit_stops_it_before_anything_is_timed(env, program, via):
    done = run(env, f"FLIP_A_BYTE=1 {program} --via {via}", status=1)
    assert "byte 1 arrived wrong" in done.stderr
    assert '"ns"' not in done.stderr


@pytest.mark.parametrize("victim", ["peer", "leader"])
@pytest.mark.parametrize(
    "leader",
    [
        *(f"transport-stream --via {via}" for via in [*WAYS, "vmsplice"]),
        "transport-roundtrip --via shm --wait spin",
        "transport-roundtrip --via tcp --wait spin",
    ],
)
def test_an_end_that_is_killed_takes_the_other_along_and_leaves_nothing(env, leader, victim):
    piped = {"env": env, "stderr": subprocess.PIPE, "text": True}
    with (
        subprocess.Popen(["transport-peer"], stdout=subprocess.PIPE, **piped) as peer,
        subprocess.Popen([*leader.split(), "--time", "100000"], stdin=peer.stdout, **piped) as lead,
    ):
        try:
            assert "verified_bytes" in lead.stderr.readline()
            time.sleep(0.02)
            for process in (peer, lead):
                assert "/dev/shm" not in Path(f"/proc/{process.pid}/maps").read_text()
            (peer if victim == "peer" else lead).send_signal(signal.SIGKILL)
            if victim == "peer":
                assert lead.wait(30) == 1
                assert "transport-peer died" in lead.stderr.read()
            else:
                assert peer.wait(30) == 0
        finally:
            peer.kill()
            lead.kill()


def test_the_cpu_time_is_that_of_both_ends(env):
    """Every read of the peer is made to burn 2 ms of its CPU time."""
    script = f"BURN_NS=2000000 {STREAM} --via pipe --size 64K --time 1"
    got = reported(run(env, script))
    assert got["cpu_ns"] >= 2_000_000 * (got["bytes"] // got["bytes_a_read"])


def test_tcp_listens_on_loopback_at_a_port_of_the_kernels_choice(env, tmp_path):
    watched = f"strace -o {tmp_path}/calls -e trace=bind"
    done = run(env, f"transport-peer | {watched} transport-roundtrip --via tcp --time 1 --trips 1")
    [bind] = [line for line in (tmp_path / "calls").read_text().splitlines() if "bind" in line]
    assert "htons(0)" in bind
    assert "127.0.0.1" in bind
    assert reported(done)["nodelay"] == 1


def test_two_ends_on_one_cpu_are_not_measured_as_being_apart(env):
    script = f"{ONE_CPU} transport-peer | {ONE_CPU} transport-roundtrip --apart"
    assert "same CPU" in run(env, script, status=77).stderr


def test_a_refused_vmsplice_is_a_skip_and_not_a_write(env):
    script = f"transport-peer | {refusing('vmsplice')} transport-stream --via vmsplice"
    assert "seccomp" in run(env, script, status=77).stderr


@pytest.mark.parametrize(
    ("script", "words"),
    [
        ("transport-stream </dev/null", "transport-peer | transport-stream"),
        ("transport-peer >/dev/null", "pipe it into"),
        (f"{STREAM} --size 0", "--size"),
        (f"{STREAM} --via shm --buffer 5000", "power of two"),
        (f"{ROUNDTRIP} --via vmsplice", "--via"),
    ],
)
def test_a_wrong_command_line_ends_both_stages_with_the_cause(env, script, words):
    assert words in run(env, script, status=2).stderr


def test_percentiles_are_within_their_bound_of_the_exact_ones(tmp_path):
    source = ROOT / "workloads/transport"
    main = """#include "histogram.h"
        #include <stdio.h>
        int main(void) {
            static struct histogram h;
            for (unsigned long ns; scanf("%lu", &ns) == 1;) histogram_add(&h, ns);
            printf("%lu %lu", histogram_percentile(&h, 50), histogram_percentile(&h, 99));
        }"""
    flags = ["-fsanitize=address,undefined", "-fno-sanitize-recover=all", f"-I{source}"]
    command = ["cc", *flags, source / "histogram.c", "-xc", "-", "-o", tmp_path / "percentiles"]
    subprocess.run(command, input=main, text=True, check=True)

    def percentiles(values):
        text = " ".join(map(str, values))
        out = subprocess.check_output(tmp_path / "percentiles", input=text, text=True)
        return [*map(int, out.split())]

    assert percentiles(range(200)) == [99, 197]
    assert percentiles([255] * 98 + [10**9] * 2) == pytest.approx([255, 10**9], rel=0.004)
    assert percentiles([12_345] * 99 + [10**9]) == pytest.approx([12_345] * 2, rel=0.004)
    assert percentiles([256, 2**64 - 1]) == pytest.approx([256, 2**64], rel=0.004)
