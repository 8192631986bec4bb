"""`bytelab measure`, through the real command."""

import math
import os

import pytest

from bytelab.cli import cli
from bytelab.run import preview
from bytelab_analysis.rundir import load_run
from bytelab_analysis.summary import Summary


@pytest.fixture
def measure(bytelab, tmp_path):
    def run(*words, rounds=1, status=0):
        bytelab("measure", "--rounds", rounds, "--out", "run", *words, status=status)
        return load_run(tmp_path / "run")

    return run


def outcomes(run):
    return {s.cell: (s.status, s.reason) for s in run.samples}


def test_commands_name_their_cells_and_run_in_rounds_after_a_warm_up(tmp_path, monkeypatch):
    monkeypatch.setattr(preview, "_MOST_CONTROL_S", math.inf)  # a slow machine would drop it
    monkeypatch.chdir(tmp_path)
    commands = ["echo a >> log", "echo b >> log", "echo a >> log"]
    assert not cli.main(["measure", "--rounds=6", "--out=run", *commands], standalone_mode=False)
    run = load_run(tmp_path / "run")
    names = [result.name for result in Summary(run).results]
    assert names == ["echo a >> log", "echo b >> log", "echo a >> log (#2)"]
    kinds = sorted(comparison.kind for comparison in Summary(run).comparisons)
    assert kinds == ["baseline", "baseline", "control"]
    log = (tmp_path / "log").read_text().split()
    assert sorted(log[:7]) == list("aaaaabb")
    assert [sorted(log[at : at + 4]) for at in range(7, len(log), 4)] == [list("aaab")] * 5
    assert (run.path / "report/index.html").exists()


def test_without_a_shell_any_stage_may_fail_and_each_can_have_a_cpu(measure):
    commands = ["yes | head -n 1", "false | true", "printf '%s|' \"a b\""]
    run = measure("--placement=auto", *commands, status=1)
    assert all(cell.command[0][0] != "bash" for cell in run.plan.cells)
    assert run.plan.cells[2].command == [["printf", "%s|", "a b"]]
    assert outcomes(run)["false | true"] == ("failed", "false exited with status 1")
    cpus = {s.cell: s.facts.get("cpus") for s in run.samples}
    assert len(set(cpus["yes | head -n 1"].split(","))) == min(2, len(os.sched_getaffinity(0)))


def test_in_a_shell_only_a_stage_that_was_cut_off_is_forgiven(measure):
    expected = {
        "yes | head -n 1 > /dev/null  # enough": "ok",
        "false | true": "failed",
        "true | sh -c 'kill -PIPE $$'": "failed",
        "yes | head -n 1 && touch never": "failed",
        "no-such-program": "failed",
        "exit 77": "skipped",
    }
    run = measure(*expected, status=1)
    assert {name: status for name, (status, _) in outcomes(run).items()} == expected
    assert all(cell.command[0][0] == "bash" for cell in run.plan.cells)


@pytest.mark.parametrize("reader", ["read", pytest.param("pv", marks=pytest.mark.slow)])
def test_a_producer_is_measured_into_a_reader_that_counts_its_bytes(measure, reader):
    commands = ["yes | cat 2>&1", "echo short", "sleep 0.2; yes"]
    run = measure("--into", reader, "--bytes", "1M", *commands, status=1)
    if reader == "read":
        [late] = [s for s in run.samples if s.cell == "sleep 0.2; yes"]
        assert late.metrics["first_byte_ns"] >= 2e8
        assert run.plan.experiments[0].also[0] == "first_byte_ns"
    assert {s.bytes for s in run.samples if s.cell == "yes | cat 2>&1"} == {1 << 20}
    assert "after 6" in outcomes(run)["echo short"][1]


@pytest.mark.slow
def test_one_command_alone_that_hangs_is_a_timeout(measure):
    assert outcomes(measure("--timeout", 0.1, "sleep 60", status=1))["sleep 60"][0] == "timeout"


@pytest.mark.parametrize(
    ("words", "said"),
    [
        (["echo 'open"], "not a shell command"),
        (["true", " "], "a command is empty"),
        (["--bytes", "lots", "true"], "not a size"),
        (["--into", "pv", "yes"], "needs --bytes"),
        (["-p", "a", "-p", "b", "x", "y", "z"], "once for each of the 3 commands"),
        (["-P", "n", "0.5", "2", "true"], "needs --parameter-step-size"),
        (["--input", "absent", "cat"], "absent does not exist"),
        (["--fail-on-regression", "true"], "needs a second command"),
        (["--out", ".", "touch ran"], "exists already"),
    ],
)
def test_a_mistake_is_refused_before_anything_runs(bytelab, tmp_path, words, said):
    (tmp_path / "mine").touch()
    assert said in bytelab("measure", *words, status=2).stderr
    assert os.listdir(tmp_path) == ["mine"]
