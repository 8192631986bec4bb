"""The keeper counts the system calls and page faults of a whole process tree."""

import contextlib
import os
import platform

import pytest

from bytelab.execute.processes.launch import Launch, Stage
from bytelab.execute.processes.running import Running, why_unwatchable

WRITE, EXECVE = {"x86_64": (1, 59), "aarch64": (64, 221)}[platform.machine()]


@pytest.fixture(autouse=True)
def _needs_ptrace():
    if why := why_unwatchable():
        pytest.skip(why)


def run(script, **options):
    stage = Stage("sh", ["sh", "-c", script], sorted(os.sched_getaffinity(0)))
    with contextlib.closing(Running(Launch([stage], dict(os.environ), None, 60, **options))) as it:
        it.wait()
    assert it.outcome.exits[0].code == 0
    return it.outcome


def writes(count):
    return f"dd if=/dev/zero bs=1 count={count} status=none"


def test_every_call_of_every_process_is_counted():
    outcome = run(f"{writes(100)} & {writes(23)}; wait", tallied=True)
    assert outcome.calls_complete
    assert (outcome.calls[WRITE], outcome.calls[EXECVE]) == (123, 3)


def test_a_run_with_too_many_calls_is_let_go_and_still_ends_well():
    outcome = run(writes(200_000), tallied=True, tally_ms=100, capture_stdout=True)
    assert not outcome.calls_complete
    assert 0 < outcome.calls[WRITE] < 200_000 == len(outcome.exits[0].stdout)


def test_a_plain_run_has_its_faults_but_no_calls():
    small, large = run("true"), run("dd if=/dev/zero bs=16M count=1 status=none")
    assert 0 < small.faults < large.faults
    assert (small.calls, small.calls_complete) == ({}, False)
