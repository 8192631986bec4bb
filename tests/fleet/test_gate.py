"""The gate's decisions on made-up noise, and the command on a repository of stated speeds."""

import json
import math
import os
import random
import sys
from pathlib import Path

import pytest

from bytelab.experiments.expand import Definition
from bytelab.gate.judge import judge, next_trials
from bytelab.gate.measure import plan_gate
from bytelab_analysis.model import Cell, Experiment, Sample
from bytelab_analysis.rundir import load_run
from tooling.scratch import ROOT, commit_all, git, run


def simulate(cells, seed, slowdown, noise=0.12):
    """Outcomes by cell, on a machine that drifts, and stalls in one trial of twenty."""
    planned = [(Cell("e", f"c{n}", {"n": n}, [["true"]]), "quick") for n in range(cells)]
    plan = plan_gate([Definition(Experiment("e", "e"), planned)], seed, [])
    by_id, chance = {cell.id: cell for cell in plan.cells}, random.Random(seed)
    samples, trials = [], list(plan.trials)
    while trials:
        for trial in trials:
            cell = by_id[trial.cell]
            ns = 1e9 * (1 + 0.25 * math.sin(len(samples) / 200)) * chance.lognormvariate(0, noise)
            ns *= 1.6 if chance.random() < 0.05 else 1
            ns *= slowdown(cell.name, trial) if trial.target == "head" else 1
            fields = {"params": cell.params, "target": trial.target, "screen": trial.screen}
            samples.append(
                Sample(trial.id, "e", cell.name, trial.round, "ok", 1, int(ns), **fields)
            )
        trials = next_trials(plan, samples, 0.05)
        plan.trials += trials
    return {finding.cell: finding.outcome for finding in judge(plan, samples, 0.05)}


def slower(outcomes):
    return [cell for cell, outcome in outcomes.items() if outcome == "slower"]


def test_noise_alone_raises_suspicions_but_never_fails_the_gate():
    tries = [simulate(40, seed, lambda *_: 1) for seed in range(10)]
    assert all("cleared" in outcomes.values() for outcomes in tries)
    assert not any(map(slower, tries))


def test_one_cell_in_forty_that_is_thirty_percent_slower_is_nearly_always_found():
    found = [slower(simulate(40, s, lambda c, _: 1 / 0.7 if c == "c7" else 1)) for s in range(10)]
    assert found.count(["c7"]) >= 9


def test_screening_alone_convicts_nobody():
    outcomes = simulate(3, 1, lambda _, trial: 3 if trial.screen else 1, noise=0.01)
    assert set(outcomes.values()) == {"cleared"}


def test_a_change_inside_the_margin_or_for_the_better_passes():
    outcomes = simulate(2, 1, lambda cell, _: 1.03 if cell == "c0" else 0.5, noise=0.001)
    assert outcomes == {"c0": "passed", "c1": "passed"}


def test_the_same_evidence_counts_for_less_among_many_suspects():
    def mostly_slow(_, trial):
        return 1 if trial.round % 3 == 2 else 2  # 32 of 48 pairs: p = 0.015

    assert slower(simulate(1, 3, mostly_slow, noise=0))
    assert not slower(simulate(30, 3, mostly_slow, noise=0))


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
def repository(tmp_path, monkeypatch):
    """Its last commit slows one program down by 30%, and adds another."""
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))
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
    path = f"{Path(sys.executable).parent}:{os.environ['PATH']}"
    env = os.environ | {"PATH": path, "GITHUB_STEP_SUMMARY": str(tmp_path / "summary")}
    out = tmp_path / "run"
    done = run(ROOT / "ci/gate.sh", "HEAD~", "--out", out, cwd=repository, env=env, check=False)

    assert done.returncode == 1, done.stderr
    verdict = json.loads((out / "gate.json").read_text())
    outcomes = {cell["cell"]: cell["outcome"] for cell in verdict["cells"]}
    assert outcomes == {"steady": "passed", "edited": "slower", "new": "not compared"}
    assert verdict["base"] == git(repository, "rev-parse", "HEAD~")
    assert "    FAILED: 1 of 2 cells" in (tmp_path / "summary").read_text()
    assert "not compared: toy new: base skipped" in done.stdout
    assert git(repository, "status", "--porcelain") == ""

    trials = load_run(out).plan.trials
    couples = list(zip(trials[::2], trials[1::2], strict=True))
    assert all((a.cell, a.round) == (b.cell, b.round) and a.target != b.target for a, b in couples)
    assert sum(first.target == "base" for first, _ in couples) == len(couples) / 2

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
