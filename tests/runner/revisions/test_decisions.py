"""The gate's decisions on made-up noise, and their summary."""

import io
import random
from dataclasses import replace

from made_up_noise import carry_out, experiment

from bytelab.revisions.gate.running import plan_gate
from bytelab.revisions.judge import judge, next_trials
from bytelab.revisions.planning import RunOptions
from bytelab_analysis.export import export_run
from bytelab_analysis.revisions.gate import GATE, GateOutcome
from bytelab_analysis.rundir import write_json
from bytelab_analysis.summary import Summary


def gate(slowdowns, seed=0, noise=0.08, **settings):
    """A cell for each of `slowdowns`, by which head's time is multiplied."""
    plan = plan_gate(experiment(len(slowdowns)), RunOptions([], seed, **settings))

    def slowdown(cell, target):
        return slowdowns[int(cell[1:])] if target == "head" else 1

    run = carry_out(plan, next_trials, slowdown, random.Random(seed), noise)
    return run, GateOutcome("a" * 40, "b" * 40, plan.margin, judge(Summary(run)))


def summary(run):
    export_run(run, "summary", text := io.StringIO())
    return text.getvalue()


def test_the_default_budget_decides_ten_percent_and_no_change_on_a_noisy_machine():
    for slowdown, right in ((1.1, "failed"), (1, "passed")):
        assert [gate([slowdown], seed)[1].decision for seed in range(20)].count(right) >= 19


def test_many_cells_at_the_margin_share_one_chance_of_a_false_alarm():
    decisions = [gate([1.05] * 20, seed, budget=25)[1].decision for seed in range(5)]
    assert "failed" not in decisions


def test_one_slow_cell_among_many_is_the_one_named():
    outcome = gate([1] * 7 + [1.3] + [1] * 12, noise=0.04)[1]
    assert [cell.cell for cell in outcome.having("slower", "unconfirmed")] == ["c7"]


def test_no_time_goes_on_whether_a_cell_that_passes_is_also_faster():
    run, outcome = gate([1 / 1.05], noise=0.01)
    assert outcome.decision == "passed"
    assert len(run.samples) < 60


def test_a_gate_that_could_not_decide_says_how_far_it_got():
    for options, told in (({"budget": 1}, "either way; about"), ({"rounds": 3}, "under 6 rounds")):
        outcome = gate([1.04], noise=0.2, **options)[1]
        assert outcome.headline.startswith("UNDECIDED: 1 of 1")
        assert told in outcome.cells[0].reason


def test_a_summary_has_the_verdict_the_changes_and_the_rest_in_forty_lines(tmp_path):
    run, outcome = gate([2] * 30 + [0.5] * 30 + [1.05] * 30 + [1] * 10, noise=0.03, rounds=20)
    hostile = "a | b\n<img> @x"
    missed = [
        replace(outcome.cells[0], outcome="not compared", cell=hostile, reason=f"why\n{n}")
        for n in range(30)
    ]
    notes = [f"note {n}" for n in range(30)]
    write_json(tmp_path / GATE, replace(outcome, cells=outcome.cells + missed, notes=notes))
    text = summary(replace(run, path=tmp_path))
    assert text.startswith("### FAILED: 30 of 100 cells")
    order = ["**slower**", "could not be decided**", "| **passed** |", "e a \\| b", "- note 0"]
    assert sorted(order, key=text.index) == order
    assert "and 55 more" in text
    assert "<img>" not in text.replace("\\<img\\>", "")
    assert len(text.splitlines()) <= 40

    run.plan.kind = "run"
    text = summary(run)
    assert text.startswith("### Of 298 comparisons: ")
    assert text.index("**slower**") < text.index("could not be decided**")
    assert len(text.splitlines()) <= 40


def test_an_interrupted_gate_has_no_verdict(tmp_path):
    assert "interrupted" in summary(replace(gate([1])[0], path=tmp_path)).splitlines()[0]
