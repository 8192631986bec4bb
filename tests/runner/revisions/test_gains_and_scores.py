"""A gain is reported and traced to its commit, and a suite's benchmarks may come and go."""

import json
from pathlib import Path

import pytest

from bytelab.experiments.expand import Definition
from bytelab.revisions.gate.running import plan_gate
from bytelab.revisions.judge import judge, next_trials
from bytelab.revisions.planning import RunOptions
from bytelab_analysis.model import Cell, Experiment, Sample, Scale, Scoring
from bytelab_analysis.rundir import Run
from bytelab_analysis.summary import Summary
from stated_project import OPTIONS, commit


def test_a_gain_is_faster_and_bisect_finds_it(project, bytelab, tmp_path):
    good, parent = commit(project), commit(project, "Before")
    gain = commit(project, "Halve it", cost=500)
    bad = commit(project)
    said = bytelab("gate", good, bad, *OPTIONS, "--out", tmp_path / "gate", cwd=project).stdout
    assert "1 is faster." in said
    [cell] = json.loads((tmp_path / "gate/gate.json").read_text())["cells"]
    assert cell["outcome"] == "faster"

    def bisect(*words):
        done = bytelab("bisect", *words, *OPTIONS, "--no-profile", "--json", cwd=project)
        return json.loads(done.stdout), done.stderr

    found, said = bisect(good, bad)
    assert found["outcome"] == "no slowdown"
    assert "Add --faster" in said
    found, said = bisect(good, bad, "--faster")
    assert (found["outcome"], found["culprit"], found["parent"]) == ("found", gain, parent)
    assert found["ratio"]["median"] == found["ends"]["median"] == 2
    assert [s["against_good"]["median"] for s in found["steps"] if s["commit"] == gain] == [2]
    assert f"The gain came with {gain}." in said
    assert bisect(good, parent, "--faster")[0]["outcome"] == "no gain"


def test_new_and_gone_benchmarks_are_listed_and_stop_nothing(project, bytelab, tmp_path):
    (project / "bench.toml").write_text(
        '[[experiment]]\nname = "suite"\ncommand = "cat scores"\nscore = "go"\n'
    )
    revisions = []
    for other in ("Old", "New"):
        lines = (f"Benchmark{name}-2 \t 1000 \t 50.0 ns/op\n" for name in ("Kept", other))
        (project / "scores").write_text("".join(lines))
        revisions.append(commit(project))
    said = bytelab("gate", *revisions, *OPTIONS, "--out", tmp_path / "gate", cwd=project).stdout
    cells = json.loads((tmp_path / "gate/gate.json").read_text())["cells"]
    assert {cell["cell"].rpartition("Benchmark")[2]: cell["outcome"] for cell in cells} == {
        "Kept": "passed",
        "Old": "gone",
        "New": "new",
    }
    assert "new in head: suite benchmark=BenchmarkNew" in said
    assert "gone from head: suite benchmark=BenchmarkOld" in said


@pytest.mark.parametrize(("budget", "outcome"), [(None, "slower"), (120, "unconfirmed")])
def test_a_long_suite_outlasts_a_default_budget_until_it_has_a_verdict(budget, outcome):
    cell = Cell("e", "default", {}, [["suite"]], "score", score=Scoring("go"))
    plan = plan_gate(
        [Definition(Experiment("e", "e"), [(cell, "quick")])], RunOptions([], budget=budget)
    )
    samples, trials = [], list(plan.trials)
    while trials:
        for trial in trials:
            for n in range(22):  # each takes 1.3 s, and the first has lost a fifth
                ns = 1200 if (n, trial.target) == (0, "head") else 1000
                sample = Sample(trial.id, "e", f"benchmark={n}", trial.round, "ok", ns=ns, of=22)
                sample.params, sample.target = {"benchmark": n}, trial.target
                sample.scale, sample.cost_ns = Scale("ns", "lower"), 0 if n else 28 * 10**9
                samples.append(sample)
        trials = next_trials(plan, samples)
        plan.trials += trials
    cells = judge(Summary(Run(Path(), {}, plan, samples)))
    assert cells[0].outcome == outcome
    assert cells[0].ratio.n < 16
