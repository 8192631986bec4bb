"""What the gate does not know to be safe, it does not pass. All times here are made up."""

import math
import random
from dataclasses import replace

import pytest
from made_up_noise import carry_out, experiment

from bytelab.revisions.gate.running import plan_gate
from bytelab.revisions.judge import judge, next_trials
from bytelab.revisions.planning import RunOptions
from bytelab_analysis.model import Footprint
from bytelab_analysis.revisions.gate import GateOutcome
from bytelab_analysis.stats.drift import find_drift
from bytelab_analysis.summary import Summary


def gate(head, seed=0, cells=1, noise=0.02, base=lambda rng: 1, **settings):
    """Of users' cells. `head(rng)` multiplies the time of one run of the first."""
    plan, rng = plan_gate(experiment(cells), RunOptions([], seed, **settings)), random.Random(seed)

    def follow_up(plan, samples):
        for sample in samples[: 2 * cells]:
            sample.footprint = Footprint(own_tree=True)
        return next_trials(plan, samples)

    def slowdown(cell, target):
        return head(rng) if (cell, target) == ("c0", "head") else base(rng)

    run = carry_out(plan, follow_up, slowdown, rng, noise)
    return run, GateOutcome("a" * 40, "b" * 40, plan.margin, judge(Summary(run)))


def stalling(share, factor):
    return lambda rng: factor if rng.random() < share else 1


@pytest.mark.parametrize(("share", "factor"), [(1 / 5, 11), (1 / 10, 30), (1 / 3, 2)])
def test_a_slow_tail_fails_though_the_median_stays(share, factor):
    outcomes = [gate(stalling(share, factor), seed)[1] for seed in range(20)]
    assert [outcome.exit_status for outcome in outcomes] == [1] * 20
    assert "it stalls: in " in outcomes[0].cells[0].reason


def test_stalls_that_both_sides_have_pass():
    noisy = stalling(1 / 5, 5)
    statuses = [gate(noisy, seed, base=noisy, budget=30)[1].exit_status for seed in range(20)]
    assert statuses.count(0) >= 19


def test_a_gain_in_the_median_does_not_excuse_stalls():
    assert gate(lambda rng: 0.5 * stalling(1 / 5, 30)(rng))[1].exit_status == 1


@pytest.mark.parametrize("cells", [1, 200])
def test_a_gross_slowdown_is_confirmed_whatever_the_budget(cells):
    outcome = gate(lambda rng: 3000, cells=cells, budget=0.01)[1]
    assert (outcome.exit_status, outcome.having("slower")[0].cell) == (1, "c0")


def test_a_budget_that_ends_gives_3_beyond_the_margin_and_else_what_was_ruled_out():
    beyond = gate(lambda rng: 1.2, noise=0, budget=0.2)[1]
    assert (beyond.exit_status, beyond.decision) == (3, "not judged")
    within = gate(lambda rng: 1.02, noise=0, budget=0.5)[1]
    assert within.exit_status == 0
    assert "by more than 2% is ruled out" in within.headline


@pytest.mark.parametrize(
    ("base", "head", "status"),
    [
        ("ok", "failed", 1),
        ("ok", "timeout", 1),
        ("ok", "skipped", 3),
        ("failed", "failed", 3),
        ("failed", "ok", 0),
        ("skipped", "skipped", 0),
    ],
)
def test_a_cell_that_did_not_run_on_head_is_not_outvoted(base, head, status):
    run, outcome = gate(lambda rng: 1, cells=2)
    for sample in run.samples:
        if sample.cell == "c0":
            sample.status = base if sample.target == "base" else head
            sample.reason = "" if sample.status == "ok" else "why"
    assert replace(outcome, cells=judge(Summary(run))).exit_status == status


def test_a_drift_is_the_cells_own_steady_move_and_seldom_noise():
    rising, flat = [1.01**n for n in range(50)], [1] * 50
    assert find_drift(rising, flat, 0.05).established
    assert find_drift(rising[::-1], flat, 0.05).established
    assert not find_drift(rising, rising, 0.05)
    assert not find_drift([1.0005**n for n in range(50)], flat, 0.05)

    def noise(rng, runs):
        step = rng.randrange(runs)
        return [math.exp(rng.gauss(0, 0.1)) * (1.3 if n > step else 1) for n in range(runs)]

    rng = random.Random(1)
    found = [find_drift(noise(rng, n), [1] * n, 0.05) for n in (8, 16, 30, 60) for _ in range(100)]
    assert sum(bool(drift and drift.established) for drift in found) <= 10
