"""From a run to a bundle to a replay, and what stands between a stranger's plan and the machine."""

import json
import os
import pty
import shutil
import subprocess
import sys
from dataclasses import replace

import pytest

from bytelab.bundles.origin import Origin
from bytelab.driver import start_run
from bytelab.experiments import catalogue
from bytelab.plan import build_plan
from bytelab.trust.consent import foreign_cells, show_foreign
from bytelab.trust.soundness import require_sound
from bytelab_analysis.errors import InputError
from bytelab_analysis.rundir import load_run, write_json
from stated_speed import row, write_project


@pytest.fixture(scope="module")
def original(tmp_path_factory):
    folder = tmp_path_factory.mktemp("sender")
    definitions = catalogue.resolve([str(write_project(folder / "project"))])
    run = start_run(build_plan(definitions, rounds=6), folder / "run")
    source = {"revision": "ab" * 20, "dirty": False}
    write_json(
        run.path / "manifest.json", run.manifest | {"source": source, "tools": {"pv": "0.1"}}
    )
    return run


@pytest.fixture(scope="module")
def own_plan():
    return build_plan(catalogue.resolve(["pipe-solo"]), rounds=1)


def test_a_replay_repeats_the_plan_and_compares_cell_by_cell(original, bytelab, tmp_path):
    run = shutil.copytree(original.path, tmp_path / "run")
    (run / "notes.txt").write_text("private")
    (run / "kernels").mkdir(exist_ok=True)
    (run / "kernels/link").symlink_to(run / "notes.txt")
    made = bytelab("bundle", run, "--out", "sent.tar.gz")
    assert "no part of a run: kernels/link, notes.txt" in made.stderr
    assert "experiments give to: MODE" in made.stderr
    check = "tar -xzf sent.tar.gz && cd bytelab-bundle && sha256sum --check SHA256SUMS"
    listed = subprocess.run(check, shell=True, cwd=tmp_path, capture_output=True, check=True).stdout
    assert b"report/index.html: OK" in listed
    assert b"notes" not in listed
    assert b"link" not in listed

    write_project(tmp_path / "mine", changing_ns=2000)
    words = ["sent.tar.gz", "--cwd", "mine", "--out", "again", "--allow-commands"]
    output = bytelab("replay", *words, "--allow-differences").stdout
    assert "This is no reproduction" in output

    again = load_run(tmp_path / "again")
    assert (again.plan.seed, again.plan.trials) == (original.plan.seed, original.plan.trials)
    assert row(output, "steady").endswith("same")
    assert row(output, "changing").endswith("slower")
    assert "0.500x" in row(output, "changing")
    assert "tools.pv" in output
    assert "Different source revision" in output
    assert f'nix run "git+file://$PWD?rev={"ab" * 20}" -- replay' in output
    assert "Different source revision" in (tmp_path / "again/report/index.html").read_text()
    assert load_run(tmp_path / "again/original").samples == original.samples
    assert "exists already" in bytelab("bundle", run, "--out", "sent.tar.gz", status=2).stderr


def test_without_consent_the_commands_are_shown_and_nothing_runs(original, bytelab, tmp_path):
    write_project(tmp_path / "mine")
    words = ["replay", original.path, "--cwd", "mine", "--out", "again"]
    said = bytelab(*words, status=2, input="y\n").stderr
    assert "bash report.sh changing" in said
    assert "MODE=steady" in said
    assert "--allow-commands" in said
    assert not (tmp_path / "mine/ran").exists()
    assert not (tmp_path / "again").exists()


@pytest.mark.parametrize(("answer", "runs"), [("\n", False), ("y\n", True)])
def test_on_a_terminal_it_asks_and_the_default_is_no(answer, runs, original):
    script = (
        "import sys, pathlib, bytelab.trust.consent as c, bytelab_analysis.rundir as r;"
        "c.require_consent(r.load_run(pathlib.Path(sys.argv[1])).plan, False)"
    )
    keyboard, terminal = pty.openpty()
    os.write(keyboard, answer.encode())
    streams = {"stdin": terminal, "stdout": terminal, "stderr": terminal}
    done = subprocess.run([sys.executable, "-c", script, original.path], timeout=120, **streams)
    assert b"[y/N]" in os.read(keyboard, 1 << 16)
    assert (done.returncode == 0) == runs
    os.close(keyboard)
    os.close(terminal)


@pytest.fixture
def unfinished(original, tmp_path):
    """Somebody's partial run, whose manifest fits this machine."""
    run = start_run(replace(original.plan, trials=original.plan.trials[:1]), tmp_path / "theirs")
    (run.path / "samples.jsonl").write_text("")
    return run.path


def test_resume_is_no_way_around_consent(unfinished, bytelab):
    assert "bash report.sh" in bytelab("resume", unfinished, status=2).stderr
    assert load_run(unfinished).samples == []
    bytelab("resume", unfinished, "--allow-commands")
    assert not load_run(unfinished).partial


def test_resume_does_not_write_through_a_link(unfinished, bytelab, tmp_path):
    (tmp_path / "precious").write_text("no line end")
    (unfinished / "samples.jsonl").unlink()
    (unfinished / "samples.jsonl").symlink_to(tmp_path / "precious")
    assert "symbolic link" in bytelab("resume", unfinished, "--allow-commands", status=2).stderr
    assert (tmp_path / "precious").read_text() == "no line end"


def test_the_labs_own_workloads_replay_unasked(own_plan, bytelab, tmp_path):
    start_run(own_plan, tmp_path / "run")
    done = bytelab("replay", "run", "--out", "again")
    assert "own workloads" not in done.stderr
    assert len(load_run(tmp_path / "again").samples) == 3


@pytest.mark.parametrize(
    "change",
    [
        {"command": [["pipe-solo", "--buffer", "1G"]]},
        {"check": [["true"]]},
        {"prepare": [["true"]]},
        {"env": {"LD_PRELOAD": "x.so"}},
        {"cwd": "elsewhere"},
        {"timer": "hyperfine"},
        {"bytes": 1 << 50},
        {"duration_ms": 1 << 50},
    ],
    ids=lambda change: next(iter(change)),
)
def test_any_change_to_one_of_the_labs_cells_makes_it_foreign(change, own_plan):
    changed = replace(own_plan.cells[0], **change)
    assert foreign_cells(replace(own_plan, cells=[*own_plan.cells, changed])) == [changed]


def test_nothing_in_a_command_can_hide_from_the_reader(own_plan, capsys):
    script = "echo fine\x1b[2K\r\u202e\n" + " " * 500 + "echo hidden"
    show_foreign([replace(own_plan.cells[0], name="\x1b[8m", prepare=[["sh", "-c", script]])])
    said = capsys.readouterr().err
    assert all(line.isprintable() for line in said.split("\n"))
    assert r"echo fine\x1b[2K\r\u202e\n" in said
    assert "echo hidden" in said


def test_a_name_that_could_steer_a_path_is_refused(own_plan):
    experiment, cell, trial = own_plan.experiments[0], own_plan.cells[0], own_plan.trials[0]
    require_sound(own_plan, "theirs")
    for change in (
        {"targets": ["native", "../../x"]},
        {"targets": ["native", "stock@../x"]},
        {"experiments": [experiment, replace(experiment, name="../x")]},
        {"experiments": [replace(experiment, family="../x")]},
        {"trials": [replace(trial, id="../x")]},
        {"trials": [replace(trial, target="../x")]},
        {"trials": [replace(trial, cell="unknown")]},
        {"trials": [trial, trial]},
        {"cells": [replace(cell, command=[[]]), *own_plan.cells[1:]]},
        {"accel": "tcg,x"},
    ):
        with pytest.raises(InputError, match="theirs: the plan is damaged"):
            require_sound(replace(own_plan, **change), "theirs")


@pytest.mark.parametrize("source", [{"revision": "$(id)"}, {"revision": 7}, {}])
def test_only_a_commit_id_gets_into_the_suggested_command(source, tmp_path):
    command = Origin.of({"source": source}).replay_command(tmp_path)
    assert command == f"bytelab replay {tmp_path}"


def test_what_is_no_bundle_or_a_newer_run_is_refused(original, bytelab, tmp_path):
    (tmp_path / "text").write_text("hello")
    assert "text is not a bundle" in bytelab("replay", "text", status=2).stderr
    run = shutil.copytree(original.path, tmp_path / "run")
    (run / "manifest.json").write_text(json.dumps({"format": 99}))
    assert "run format 99" in bytelab("replay", run, status=2).stderr
