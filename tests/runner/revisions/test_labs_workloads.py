"""The gate in the lab's own repository: here one whose workloads state their speeds."""

import json
import os
from pathlib import Path

import pytest

from bytelab.install import lab
from bytelab_analysis.rundir import load_run
from scratch import ROOT, commit_all, git, run

MAKEFILE = """workloads: build/bin/done
build/bin/done:
\tmkdir -p build/bin && install workloads/toy/toy-* build/bin && touch $@
"""
EXPERIMENTS = """[[experiment]]
name = "toy"
tier = "quick"
command = "toy-{name}"
cell = [{ name = "steady" }, { name = "edited" }, { name = "new" }]
"""


def write_toy(repository, name, ns):
    record = json.dumps({"bytes": 1000, "ns": ns})
    script = f"#!/usr/bin/env bash\necho '{record}' >&\"$BYTELAB_REPORT_FD\"\n"
    (repository / "workloads/toy" / f"toy-{name}").write_text(script)


@pytest.fixture
def repository(tmp_path):
    """Its last commit slows one program down by 30%, and adds another."""
    folder = tmp_path / "repository"
    (folder / "workloads/toy").mkdir(parents=True)
    (folder / "Makefile").write_text(MAKEFILE)
    (folder / "workloads/toy/experiments.toml").write_text(EXPERIMENTS)
    write_toy(folder, "steady", 1000)
    write_toy(folder, "edited", 1000)
    commit_all(folder)
    write_toy(folder, "edited", 1300)
    write_toy(folder, "new", 9000)
    return commit_all(folder)


def test_the_workflows_script_fails_on_a_slowdown_and_names_the_cell(repository, bytelab, tmp_path):
    env = os.environ | {"PATH": lab.tool_path(), "GITHUB_STEP_SUMMARY": str(tmp_path / "summary")}
    out = tmp_path / "run"
    done = run(ROOT / "ci/gate.sh", "HEAD~", "--out", out, cwd=repository, env=env, check=False)

    assert done.returncode == 1, done.stderr
    verdict = json.loads((out / "gate.json").read_text())
    outcomes = {cell["cell"]: cell["outcome"] for cell in verdict["cells"]}
    assert outcomes == {"steady": "passed", "edited": "slower", "new": "not compared"}
    assert verdict["base"] == git(repository, "rev-parse", "HEAD~")
    assert "### FAILED: 1 of 2 cells" in (tmp_path / "summary").read_text()
    assert "not compared: toy new: base skipped" in done.stdout
    assert git(repository, "status", "--porcelain") == ""

    trials = load_run(out).plan.trials
    couples = list(zip(trials[::2], trials[1::2], strict=True))
    assert all((a.cell, a.round) == (b.cell, b.round) and a.target != b.target for a, b in couples)
    assert {first.target for first, _ in couples} == {"base", "head"}

    (out / "samples.jsonl").write_text("")
    assert "run `bytelab gate` again" in bytelab("resume", out, status=2).stderr


def test_the_work_tree_is_the_default_head_and_the_margin_counts(repository, bytelab):
    write_toy(repository, "edited", 1100)
    words = ["gate", "HEAD~", "--where", "name=edited", "--margin", "20"]
    output = bytelab(*words, cwd=repository).stdout
    assert "0.909x" in output
    assert "Passed: none of 1 cells" in output


def test_a_gate_that_can_compare_nothing_does_not_pass(repository, bytelab):
    said = bytelab("gate", "HEAD~", "--where", "name=new", cwd=repository, status=2).stderr
    assert "checked nothing" in said
    assert "no commit 'nowhere'" in bytelab("gate", "nowhere", cwd=repository, status=2).stderr


def test_no_side_takes_turns_if_one_of_them_cannot(repository, bytelab, tmp_path):
    (repository / "workloads/common").mkdir()
    (repository / "workloads/common/turns.h").touch()
    (repository / "workloads/toy/experiments.toml").write_text(f"{EXPERIMENTS}turn_ms = 3\n")
    bytelab("gate", "HEAD", "--where", "name=steady", "--out", tmp_path / "run", cwd=repository)
    assert [cell.turn_ms for cell in load_run(tmp_path / "run").plan.cells] == [0]


def test_a_gate_of_format_1_keeps_its_cells_and_its_verdict(bytelab):
    old = Path(__file__).with_name("format-1")
    exported = json.loads(bytelab("export", old, "--format", "json").stdout)
    ratios = {each["cell"]: each["ratio"] for each in exported["comparisons"]}
    assert ratios == {"steady": 1, "edited": pytest.approx(1 / 1.3)}
    assert bytelab("export", old, "--format", "summary").stdout.startswith("### FAILED: 1 of 2")
