import re
from collections import Counter

import pytest

from bytelab.experiments import catalogue
from bytelab.run.session import open_session
from bytelab_analysis.model import Trial
from pipelines import last_record, refusing, shell
from turn_taking import take_turns

CORE = [f"kernel-{name}" for name in ("faults", "mmap", "fork", "futex", "epoll", "path", "socket")]
# The system calls of one operation.
CALLS = {
    "mmap": {"mmap": 1, "munmap": 1},
    "mprotect": {"mprotect": 2},
    "fork": {"wait4": 1, "exit_group": 1},
    "exec": {"wait4": 1, "execve": 1},
    "thread": {"exit": 1},
    "futex-wake": {"futex": 1},
    "futex-stale-wait": {"futex": 1},
    "epoll-event": {"write": 1, "read": 1},
    "epoll-ctl": {"epoll_ctl": 3},
    "open": {"openat": 1, "close": 1},
    "stat": {"newfstatat": 1},
    "unix-message": {"sendto": 1, "recvfrom": 1},
    "tcp-message": {"sendto": 2, "recvfrom": 2},
    "tcp-stream": {"sendto": 1, "recvfrom": 1},
}
FAULTS = ["anonymous-fault", "file-fault", "cow-fault"]


@pytest.fixture(autouse=True)
def _in_an_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def traced(options):
    return shell(f"strace -f -o /dev/stdout kernel-loop {options}").stdout.decode()


def test_every_cell_of_the_suite_does_its_count_and_is_in_the_gate():
    definitions = catalogue.resolve(CORE)
    assert [d.experiment.kernel_gate for d in definitions] == [True] * len(CORE)
    with open_session() as session:
        for cell, tier in (cell for d in definitions for cell in d.cells):
            [sample] = session.executor.run(cell, Trial(cell.id, cell.id, 0))
            [words] = cell.command
            count = int(words[words.index("--count") + 1])
            assert (sample.status, sample.ops, tier) == ("ok", count, "default"), sample.reason


@pytest.mark.parametrize("op", CALLS)
def test_a_further_operation_makes_just_its_system_calls(op):
    few, more = (
        Counter(re.findall(r"^\d+ +(\w+)\(", traced(f"--op {op} --count {count}"), re.MULTILINE))
        for count in (1, 7)  # both have one operation to warm up
    )
    assert {call: (more[call] - few[call]) / 6 for call in CALLS[op]} == CALLS[op]


@pytest.mark.parametrize("op", [*CALLS, *FAULTS])
def test_threads_share_the_count_in_every_turn_and_leave_no_file(op, tmp_path):
    count = 6 if op in ("fork", "exec") else 3 * 70  # more than a batch each, and no multiple
    records = take_turns(f"kernel-loop --op {op} --count {count} --threads 3", 2)
    assert [record["ops"] for record in records] == [count, count]
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize("op", FAULTS)
def test_each_access_takes_one_fault(op):
    record = last_record(shell(f"kernel-loop --op {op} --count 1000"))
    assert record["facts"]["faults"] == pytest.approx(1000, abs=20)


@pytest.mark.parametrize("op", FAULTS)
def test_accesses_that_take_no_fault_fail_the_run(op):
    keeping_pages = "strace -o /dev/null -e inject=madvise:retval=0"
    done = shell(f"{keeping_pages} kernel-loop --op {op} --count 1000", status=1)
    assert b"not one each" in done.stderr


def test_each_hand_over_switches_threads():
    record = last_record(shell("kernel-loop --op futex-hand-over --threads 2 --count 500"))
    assert record["facts"]["context_switches"] >= 499


@pytest.mark.parametrize(
    ("op", "fault", "said"),
    [
        ("tcp-stream", "recvfrom:retval=16384", "wrong bytes"),
        ("unix-message", "sendto:retval=1", "moved 1 of 64 bytes"),
        ("futex-wake", "futex:retval=1", "none was waiting"),
        ("futex-stale-wait", "futex:retval=0", "did not refuse"),
        ("exec", "execve:error=ENOENT", "could not execute"),
    ],
)
def test_a_call_that_did_not_do_its_work_fails_the_run(op, fault, said):
    script = f"strace -f -o /dev/null -e inject={fault} kernel-loop --op {op} --count 2"
    assert said in shell(script, status=1).stderr.decode()


def test_the_stream_is_received_at_its_offset():
    script = "strace -e trace=recvfrom -e raw=all kernel-loop --op tcp-stream --count 2 --offset 1"
    addresses = re.findall(rb"recvfrom\(\w+, (0x\w+)", shell(script).stderr)
    assert {int(address, 16) % 4096 for address in addresses} == {1}


def test_tcp_is_skipped_without_loopback():
    done = shell(f"{refusing('connect', 'ENETUNREACH')} kernel-loop --op tcp-message", status=77)
    assert b"lo to be up" in done.stderr


@pytest.mark.parametrize(
    "options",
    [
        "",
        "--op open --count 0",
        "--op open --threads 0",
        "--op open --threads 1000",
        "--op open --threads 3 --count 10",
        "--op futex-hand-over",
        "--op tcp-stream --offset 1M",
    ],
)
def test_impossible_options_are_refused(options):
    assert b"--" in shell(f"kernel-loop {options}", status=2).stderr
