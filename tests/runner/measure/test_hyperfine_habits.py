"""The options that `measure` shares with hyperfine."""

import json
import math

import pytest

from bytelab.cli import cli
from bytelab.measure.cells import MeasureSettings, define
from bytelab.measure.parameters import axes
from bytelab.run import preview
from bytelab_analysis.errors import InputError
from bytelab_analysis.rundir import load_run


def test_every_step_runs_when_hyperfine_would_and_json_is_alone_on_stdout(
    tmp_path, monkeypatch, capfd
):
    monkeypatch.setattr(preview, "_MOST_CONTROL_S", math.inf)  # a slow machine would drop it
    monkeypatch.chdir(tmp_path)
    (tmp_path / "input").write_text("run\n")
    words = [
        *("measure", "--json", "--out=run", "-r2", "-w2", "-i", "--input=input"),
        *("-s", "echo setup | tee -a a >> b", "-c", "echo cleanup | tee -a a >> b"),
        *("-p", "echo A >> a", "-p", "echo B >> b", "-n", "first", "-n", "second"),
        *("cat >> a", "cat >> b; exit 3"),
    ]
    assert not cli.main(words, standalone_mode=False)
    stdout, stderr = capfd.readouterr()
    assert (tmp_path / "a").read_text().split() == ["setup", *["A", "run"] * 6, "cleanup"]
    assert (tmp_path / "b").read_text().split() == ["setup", *["B", "run"] * 4, "cleanup"]
    assert "'second' exited with status 3" in stderr
    assert "system time" in stderr
    export = json.loads(stdout)
    wanted = {"user_ns", "system_ns"}  # the peak memory would be that of their shell
    assert all(wanted <= entry["metrics"].keys() for entry in export["cells"])


def test_a_scan_gets_a_chart_and_a_slowdown_fails_it(bytelab, tmp_path):
    words = ["-P", "s", "0", "0.2", "-D", "0.2", "--fail-on-regression", "-r6", "sleep {s}"]
    done = bytelab("measure", "--out=run", *words, status=1)
    assert "regression: measure sleep 0.2" in done.stderr
    plan = load_run(tmp_path / "run").plan
    assert (plan.experiments[0].x, plan.cells[1].params) == ("s", {"s": 0.2})
    assert "<svg" in (tmp_path / "run/report/index.html").read_text()


def test_a_command_that_skips_work_for_dev_null_is_pointed_out(bytelab):
    lazy = "test /dev/stdout -ef /dev/null || sleep 0.4; echo"
    said = bytelab("measure", "-r1", "--out=a", lazy, "grep -c . /proc/version").stderr
    assert f"'{lazy}' may be skipping its work" in said
    assert "GNU grep stops at the first match" in said


def test_output_can_be_a_pipe_and_a_failed_clean_up_fails_the_run(bytelab, tmp_path):
    command = "test -p /dev/stdout && head -c 1M /dev/zero | grep -c ''"
    done = bytelab("measure", "-r1", "--out=run", "--output=pipe", "-c", "false", command, status=1)
    assert not load_run(tmp_path / "run").failed
    assert "cleaning up" in done.stderr
    assert "skipping" not in done.stderr


def cells(commands, lists=(), scan=None, step=None, **settings):
    definition = define(commands, MeasureSettings(axes=axes(lists, scan, step), **settings))
    return definition.experiment, [cell for cell, _ in definition.cells]


def test_parameters_are_combined_and_put_in_as_hyperfine_does():
    lists = [("o", r"-a -b,c\,d"), ("name", "x")]
    experiment, found = cells(["echo {o} {name}", "true {o}"], lists, prepare=["echo {o} {p}"])
    assert [c.name for c in found] == ["echo -a -b x", "true -a -b", "echo c,d x", "true c,d"]
    assert found[0].command == [["echo", "-a", "-b", "x"]]
    assert found[3].before_each == [["bash", "-c", "echo c,d {p}"]]
    assert experiment.baseline == {"command": "echo {o} {name}"}
    assert axes([], ("d", "0.3", "0.7"), "0.2") == {"d": ["0.3", "0.5", "0.7"]}


def test_cells_that_differ_only_in_their_set_up_are_named_by_their_parameters():
    _, found = cells(["./made"], scan=("n", "1", "2"), setup=["make N={n}"])
    assert [(c.name, c.command) for c in found] == [(f"./made (n={n})", [["./made"]]) for n in "12"]
    _, found = cells(["true {n}"], scan=("n", "1", "2"), names=["j{n}"])
    assert [cell.name for cell in found] == ["j1", "j2"]


@pytest.mark.parametrize(
    "given",
    [
        ([("n", "1,1")], None, None),
        ([("n", "1")], ("n", "1", "2"), None),
        ([], ("n", "2", "1"), None),
        ([], ("n", "1", "nan"), None),
        ([], ("n", "1", "2"), "0"),
        ([], ("n", "1", "1e15"), None),
        ([], None, "2"),
    ],
)
def test_senseless_parameters_are_refused(given):
    with pytest.raises(InputError):
        axes(*given)
