import sys
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from authoring import define, write_experiment
from bytelab.execute.processes.failures import NoResult
from bytelab.execute.processes.launch import Exit
from bytelab.execute.timing.records import parse_records
from bytelab.plan import build_plan
from bytelab.run.session import open_session
from bytelab_analysis.rundir import load_run


def reports(line):
    return {"command": f"echo '{line}' >&$BYTELAB_REPORT_FD", "shell": True, "timer": "self"}


def measure(tmp_path, **keys):
    plan = build_plan(define(tmp_path, **keys), rounds=1)
    with open_session() as session:
        return session.executor.run(plan.cells[0], plan.trials[0])


@pytest.mark.parametrize(
    ("keys", "status", "cause"),
    [
        ({"command": "sh -c 'kill -SEGV $$'"}, "failed", "sh was killed by SIGSEGV"),
        ({"command": "sh -c 'echo oops >&2; exit 3' | cat"}, "failed", "status 3: oops"),
        ({"command": "false | true", "shell": True}, "failed", "status 1"),
        ({"command": "sleep 600", "timeout_s": 0.2}, "timeout", "sleep did not end within 0.2 s"),
        ({"command": "yes", "timeout_s": 0.2}, "timeout", "yes did not end"),
        ({"command": "sh -c 'yes >&2'"}, "failed", "flooded its output"),
        ({"command": "true", "timer": "self"}, "failed", "reported no measurement"),
        (reports("hello"), "failed", "reported nonsense, 'hello'"),
        (reports('{"bytes": 1, "ns": 0}'), "failed", "ns above 0"),
        (reports('{"bytes": -1, "ns": 5}'), "failed", "not negative"),
        (reports('{"bytes": 1.5, "ns": 5}'), "failed", "whole number"),
        (reports('{"byte": 1, "ns": 5}'), "failed", "did you mean 'bytes'"),
        (reports('{"bytes": 1, "ns": 9000000000000}'), "failed", "more time than it ran"),
        (reports('{"bytes": 1, "ns": 5}\n{"bytes": 1, "ns": 5}'), "failed", "one point twice"),
        (
            {"command": "true", "check": "yes | pipe-read --expect pattern --bytes 1K"},
            "failed",
            "the check failed: pipe-read exited with status 1: wrong bytes: byte 0",
        ),
        ({"command": "echo | pipe-read --bytes 1M"}, "failed", "ended early, after 1 bytes"),
        ({"command": "pipe-write --bytes 1G | true"}, "failed", "closed the pipe early"),
        ({"command": "echo | pv", "timer": "pv", "bytes": "1M"}, "failed", "ended after 1 of"),
        ({"command": "false", "timer": "hyperfine"}, "failed", "non-zero exit code"),
        ({"command": "true", "timer": "sysbench"}, "failed", "no sysbench score"),
        ({"command": "sh -c 'echo no GPU >&2; exit 77'"}, "skipped", "no GPU"),
        ({"command": "no-such-program"}, "skipped", "no-such-program was not found; install"),
    ],
)
def test_a_bad_workload_gives_a_sample_that_names_the_cause(tmp_path, keys, status, cause):
    [sample] = measure(tmp_path, **keys)
    assert (sample.status, sample.ns) == (status, 0)
    assert cause in sample.reason


def test_a_producer_may_die_of_sigpipe_once_its_reader_is_done(tmp_path):
    [sample] = measure(tmp_path, command="yes | head -c 1K", bytes="1K")
    assert (sample.status, sample.bytes) == ("ok", 1024)


def test_a_sweep_gives_a_sample_a_point(tmp_path):
    lines = '{"point": {"n": 1}, "bytes": 8, "ns": 5}\n{"point": {"n": 2}, "skip": "no AVX"}'
    samples = measure(tmp_path, **reports(lines))
    assert [(s.cell, s.status, s.of) for s in samples] == [("n=1", "ok", 2), ("n=2", "skipped", 2)]


def test_stages_are_pinned_where_the_sample_says(tmp_path):
    script = "import os; print(*os.sched_getaffinity(0), file=open('cpus', 'w'))"
    [sample] = measure(tmp_path, command=f'"{sys.executable}" -c "{script}"', placement="auto")
    assert (tmp_path / "cpus").read_text().strip() == sample.facts["cpus"]


@pytest.mark.parametrize("escape", ["", "setsid", "env -i", "setsid env -i"])
def test_nothing_that_a_trial_started_outlives_it(tmp_path, escape):
    script = (
        f"rm -f pid; {escape} sh -c 'echo $$ >pid; exec sleep 600' & until test -s pid; do :; done"
    )
    plan = build_plan(define(tmp_path, command=script, shell=True), rounds=1)
    with open_session() as session:
        [sample] = session.executor.run(plan.cells[0], plan.trials[0])
        assert not Path("/proc", (tmp_path / "pid").read_text().strip()).exists()
    assert (sample.status, sample.facts["left_running"]) in [("ok", "sh"), ("ok", "sleep")]


def test_the_run_goes_on_and_exits_1(bytelab, tmp_path):
    path = write_experiment(tmp_path, 'matrix.program = ["true", "false"]', command="{program}")
    done = bytelab("run", path, "--rounds=2", "--out=run", status=1)
    statuses = sorted(s.status for s in load_run(tmp_path / "run").samples if not s.control)
    assert statuses == ["failed", "failed", "ok", "ok"]
    assert "failed: trial program=false: false exited with status 1" in done.stdout


@given(
    st.binary(max_size=60)
    | st.from_regex(r'\{"(ns|bytes|point|skip)": ?[-\d.e"{}\[\]]{1,8}\}').map(str.encode)
)
def test_any_report_is_either_sound_or_refused(data):
    try:
        records = parse_records(Exit("x", report=bytearray(data)))
    except NoResult:
        return
    assert all(type(r.ns) is int and r.ns >= 0 and isinstance(r.point, dict) for r in records)
