from collections import Counter
from itertools import groupby

import pytest

from authoring import define
from bytelab.experiments import catalogue
from bytelab.plan import build_plan
from bytelab_analysis.report.grouping import search_winners
from bytelab_analysis.summary import Summary
from synthetic import synthetic_run


@pytest.fixture(scope="module")
def definitions():
    return catalogue.resolve(["pipe-ladder", "pipe-pages", "fizzbuzz"])


def test_the_seed_decides_the_order_and_nothing_else(definitions):
    plan, other = build_plan(definitions, 6, seed=1), build_plan(definitions, 6, seed=2)
    assert plan == build_plan(definitions, 6, seed=1)
    assert plan.cells == other.cells
    assert [t.cell for t in plan.trials] != [t.cell for t in other.trials]


def test_each_round_runs_each_cell_once_with_an_experiment_s_cells_together(definitions):
    plan = build_plan(definitions, 6, seed=1)
    experiment_of = {cell.id: cell.experiment for cell in plan.cells}
    rounds = [[t.cell for t in trials] for _, trials in groupby(plan.trials, lambda t: t.round)]
    assert len({tuple(cells) for cells in rounds}) == 6
    for cells in rounds:
        assert Counter(cells) == Counter(list(experiment_of))
        assert len(list(groupby(cells, experiment_of.get))) == 3
    assert sum(cell.control for cell in plan.cells) == 3


def test_kernels_take_turns_at_going_first(definitions):
    plan = build_plan(definitions, 2, seed=1, targets=["a", "b"])
    boots = [boot for boot, _ in groupby(plan.trials, lambda t: (t.round, t.target))]
    assert boots == [(0, "a"), (0, "b"), (1, "b"), (1, "a")]


def test_a_search_reports_only_fresh_samples_of_its_finalists(tmp_path):
    def measure(cell, trial):
        lucky = trial.screen and cell.params["n"] == 2
        return 100 if lucky else cell.params["n"]

    definitions = define(tmp_path, "matrix.n = [1, 2, 3, 4, 5]", command="true", search=2)
    summary = Summary(synthetic_run(tmp_path / "run", definitions, measure))
    assert [result.name for result in summary.results] == ["n=1", "n=2", "n=5"]
    assert summary.winner("trial").name == "n=5"
    assert summary.results[1].throughput.median == pytest.approx(2 << 30, rel=0.05)


def test_a_search_keeps_the_best_delivered_cell_and_names_it_first(tmp_path):
    body = """matrix.n = [1, 2, 3]
cell = [{ name = "drops", delivery = "discarded" }, { name = "reads", delivery = "delivered" }]"""

    def measure(cell, _):
        return cell.params["n"] * (100 if cell.delivery == "discarded" else 1)

    definitions = define(tmp_path, body, command="true", search=1)
    summary = Summary(synthetic_run(tmp_path / "run", definitions, measure))
    assert [(best.name, words) for best, _, words in search_winners(summary, "trial")] == [
        ("reads,n=3", ", delivered"),
        ("drops,n=3", ", discarded"),
    ]
    assert summary.winner("trial").name == "drops,n=3"


def test_cells_are_compared_with_the_baseline_the_step_before_and_a_control(tmp_path):
    body = 'cell = [{ name = "a" }, { name = "b" }, { name = "c" }, { name = "d", matrix.n = [1] }]'
    definitions = define(tmp_path, body, command="true", chain=True)
    speeds = {"a": 1, "b": 2, "c": 2, "d,n=1": 0.5}
    run = synthetic_run(tmp_path / "run", definitions, lambda cell, _: speeds[cell.name])
    assert [
        (c.kind, c.candidate.name, c.baseline.name, c.verdict) for c in Summary(run).comparisons
    ] == [
        ("baseline", "b", "a", "faster"),
        ("baseline", "c", "a", "faster"),
        ("step", "c", "b", "same"),
        ("baseline", "d,n=1", "a", "slower"),
        ("control", "a", "a", "same"),
    ]


def test_emulated_timings_get_no_verdict(tmp_path):
    definitions = define(tmp_path, "matrix.n = [1, 9]", command="true")
    run = synthetic_run(tmp_path / "run", definitions, lambda c, _: c.params["n"], accel="tcg")
    assert {(c.verdict, c.note[:8]) for c in Summary(run).comparisons} == {
        ("inconclusive", "emulated")
    }
