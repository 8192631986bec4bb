"""Seeded simulations: the intervals cover, and the error rate holds, however sampling stops."""

import math
import random
import statistics
from collections import Counter
from pathlib import Path

import numpy as np
import pytest
from scipy.integrate import quad

from authoring import define
from bytelab.plan import build_plan
from bytelab.run.sampling import next_trials, set_rule
from bytelab_analysis.decisions.quality import judge_quality
from bytelab_analysis.model import Sample
from bytelab_analysis.results.costs import budget_left
from bytelab_analysis.rundir import Run
from bytelab_analysis.stats import Rule
from bytelab_analysis.summary import Summary
from bytelab_analysis.wording.figures import how_far

TRIAL_NS = 20_000_000


class Machine:
    """Its pace wanders, each process has a bias of its own, tails are heavy, and it stalls."""

    def __init__(self, seed, noise):
        self.rng, self.noise, self.pace = random.Random(seed), noise, 0.0

    def slowness(self):
        rng = self.rng
        self.pace += rng.gauss(0.001, self.noise / 4)
        bias = rng.choice((0, 0, 2)) * self.noise  # as when a process gets unlucky pages
        tail = self.noise / 4 * math.tan(math.pi * (rng.random() - 0.5))
        stall = (rng.random() < 0.05) * rng.expovariate(1)
        return math.exp(self.pace + bias + rng.gauss(0, self.noise) + min(abs(tail), 5) + stall)


def simulate(definitions, speeds, seed, noise=0.03, failing=(), **rule):
    """The real planner and sampler, on that machine. `speeds` has the truth for each cell."""
    plan, machine, samples = build_plan(definitions, 1, seed), Machine(seed, noise), []
    set_rule(plan, **rule)
    cells, trials = {cell.id: cell for cell in plan.cells}, list(plan.trials)
    while trials:
        for trial in trials:
            cell = cells[trial.cell]
            ns = round(1e7 * machine.slowness() / speeds[cell.params["n"]])
            status = "failed" if cell.params["n"] in failing else "ok"
            place = (trial.id, cell.experiment, cell.name, trial.round, status)
            known = {"params": cell.params, "control": cell.control, "cost_ns": TRIAL_NS}
            samples.append(Sample(*place, bytes=1, ns=ns, **known))
        trials = next_trials(plan, samples)
        plan.trials += trials
    return Summary(Run(Path(), {}, plan, samples))


def cells(tmp_path, count):
    return define(tmp_path, f"matrix.n = {list(range(count))}", command="true {n}")


def rounds_by_cell(summary):
    return Counter(s.params["n"] for s in summary.run.samples if not s.control)


@pytest.mark.parametrize("tests", [1, 100])
def test_the_interval_is_the_inverse_of_the_evidence_integral(tests):
    def evidence(k, n):
        return 2 * quad(lambda p: (2 * p) ** k * (2 - 2 * p) ** (n - k), 0.5, 1)[0]

    rule = Rule("sequential", tests=tests)
    assert rule.fewest == {1: 8, 100: 15}[tests]
    for n in range(rule.fewest, 80):
        outside = rule.interval(range(n)).low
        assert evidence(n - outside, n) >= 40 * tests > evidence(n - outside - 1, n)


@pytest.mark.parametrize(("method", "holds"), [("sequential", True), ("fixed", False)])
def test_the_interval_covers_at_every_look_at_once(method, holds):
    """The fixed rule is the foil: someone who keeps looking at it is misled far more often."""
    rule, looks = Rule(method), np.arange(8, 501)
    outside = np.array([rule.interval(range(n)).low for n in looks])
    below = np.cumsum(np.random.default_rng(1).random((4000, 500)) < 0.5, axis=1)[:, looks - 1]
    ever_missed = ((below <= outside) | (looks - below <= outside)).any(axis=1).mean()
    assert ever_missed <= 0.05 if holds else ever_missed > 0.25


@pytest.mark.parametrize(("truth", "wrong"), [(1.05, "faster"), (1 / 1.05, "slower")])
def test_a_gap_exactly_at_the_margin_is_seldom_called_beyond_it(tmp_path, truth, wrong):
    definitions = cells(tmp_path, 2)
    found = [simulate(definitions, [1, truth], seed, budget=4).comparisons[0] for seed in range(80)]
    assert statistics.mean(c.verdict in (wrong, "same") for c in found) <= 0.05
    assert statistics.mean(c.ratio.low <= truth <= c.ratio.high for c in found) >= 0.95


def test_equal_cells_have_no_winner_even_with_no_margin(tmp_path):
    definitions = cells(tmp_path, 4)
    runs = [simulate(definitions, [1] * 4, seed, margin=0, budget=6) for seed in range(30)]
    verdicts = [c.verdict for summary in runs for c in summary.comparisons]
    assert statistics.mean(verdict != "inconclusive" for verdict in verdicts) <= 0.05


def test_a_small_gap_is_found_and_the_run_ends_before_its_budget(tmp_path):
    definitions = cells(tmp_path, 2)
    runs = [simulate(definitions, [1, 0.97], s, 0.01, margin=0.01, budget=60) for s in range(20)]
    assert sum(summary.comparisons[0].verdict == "slower" for summary in runs) >= 19
    assert statistics.median(budget_left(s.run.plan, s.run.samples) for s in runs) > 45


def test_time_goes_to_what_is_open_and_none_to_what_is_settled_or_broken(tmp_path):
    summary = simulate(cells(tmp_path, 4), [1, 30, 1.07, 1], seed=1, failing=[3], budget=30)
    rounds = rounds_by_cell(summary)
    assert (rounds[1], rounds[3]) == (8, 1)
    assert rounds[0] >= rounds[2] > 50


def test_a_budget_is_kept_and_what_it_leaves_open_says_how_far_it_got(tmp_path):
    summary = simulate(cells(tmp_path, 2), [1, 1], seed=2, noise=0.2, budget=1)
    assert 0 <= budget_left(summary.run.plan, summary.run.samples) < 2.1 * TRIAL_NS / 1e9
    open_one = summary.comparisons[0]
    widest = max(open_one.ratio.high, 1 / open_one.ratio.low) - 1
    assert how_far(open_one).startswith(f"within {widest:.0%} either way; about ")
    quality = judge_quality(summary)
    assert (quality.comparisons, quality.inconclusive) == (2, 2)
    assert quality.typical_gap > 0.1


def test_the_estimate_of_the_rounds_left_is_about_right():
    rule, rng = Rule("sequential"), random.Random(1)
    guessed, needed = [], []
    for _ in range(40):
        values = [rng.gauss(0.3, 1) for _ in range(3000)]
        guessed.append(40 + rule.rounds_left(values[:40], [0]))
        needed.append(next(n for n in range(40, 3000, 10) if rule.interval(values[:n]).low > 0))
    assert 0.5 < statistics.median(guessed) / statistics.median(needed) < 2


def test_a_fixed_count_gets_no_more_rounds(tmp_path):
    summary = simulate(cells(tmp_path, 2), [1, 1.05], seed=1, rounds=7)
    assert rounds_by_cell(summary) == {0: 7, 1: 7}
    assert summary.comparisons[0].rule.method == "fixed"
