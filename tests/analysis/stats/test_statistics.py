import math
import random
import statistics

import pytest
from hypothesis import given
from hypothesis import strategies as st

from authoring import define
from bytelab.plan import build_plan
from bytelab_analysis import stats
from bytelab_analysis.stats import Estimate

NOISES = {
    "lognormal": lambda r: r.lognormvariate(0, 0.5) - 1,
    "cauchy": lambda r: math.tan(math.pi * (r.random() - 0.5)),
    "two modes": lambda r: r.choice((-1, 1)) * (3 + r.random()),
}


@pytest.mark.parametrize("noise", NOISES)
@pytest.mark.parametrize(("rounds", "exact"), [(6, 0.969), (10, 0.979), (20, 0.959)])
def test_intervals_cover_the_median_at_their_stated_rate(noise, rounds, exact):
    rng = random.Random(rounds)
    draws = (
        stats.median_interval([NOISES[noise](rng) for _ in range(rounds)]) for _ in range(4000)
    )
    coverage = statistics.mean(estimate.low <= 0 <= estimate.high for estimate in draws)
    assert coverage >= 0.95
    assert coverage == pytest.approx(exact, abs=0.01)


def drifting_verdicts(tmp_path, rounds, true_ratio, noise):
    """Real plans, on a machine whose speed wanders and also slides by 25% over the run."""
    definitions = define(tmp_path, "matrix.n = [0, 1, 2, 3]", command="true")
    verdicts = []
    for seed in range(400):
        plan, rng = build_plan(definitions, rounds, seed), random.Random(seed)
        level, speeds = 0.0, {}
        for trial in plan.trials:
            level += rng.gauss(math.log(1.25) / len(plan.trials), 0.03)
            speeds[trial.cell, trial.round] = math.exp(level + rng.gauss(0, noise))
        a, b = plan.cells[0].id, plan.cells[1].id
        ratios = [true_ratio * speeds[b, r] / speeds[a, r] for r in range(rounds)]
        verdicts.append(stats.verdict(stats.ratio_interval(ratios)))
    return verdicts


@pytest.mark.parametrize("rounds", [6, 10, 20])
@pytest.mark.parametrize("noise", [0.01, 0.3])
def test_drift_alone_rarely_yields_a_verdict(tmp_path, rounds, noise):
    verdicts = drifting_verdicts(tmp_path, rounds, 1.0, noise)
    assert statistics.mean(verdict in ("faster", "slower") for verdict in verdicts) <= 0.05


def test_a_real_difference_is_found_through_the_drift(tmp_path):
    verdicts = drifting_verdicts(tmp_path, 10, 1.3, 0.05)
    assert statistics.mean(verdict == "faster" for verdict in verdicts) >= 0.95


def test_under_six_rounds_there_is_no_interval():
    assert stats.median_interval([5, 1, 4, 2, 3]) == Estimate(3, None, None, 5)
    assert stats.median_interval([5, 1, 4, 2, 3, 600]) == Estimate(3.5, 1, 600, 6)


@pytest.mark.parametrize(
    ("low", "high", "verdict"),
    [
        (1.06, 1.5, "faster"),
        (0.5, 0.95, "slower"),
        (0.96, 1.04, "same"),
        (1.01, 1.5, "inconclusive"),
        (0.5, 2.0, "inconclusive"),
        (None, None, "inconclusive"),
    ],
)
def test_a_verdict_needs_the_whole_interval(low, high, verdict):
    assert stats.verdict(Estimate(1.0, low, high, 10)) == verdict


@given(st.lists(st.floats(0.01, 100), min_size=6, max_size=30))
def test_swapping_the_sides_inverts_the_ratio(ratios):
    there, back = stats.ratio_interval(ratios), stats.ratio_interval([1 / r for r in ratios])
    assert (there.median * back.median, there.low * back.high) == pytest.approx((1, 1))
