"""Seeded simulations of the band and step finders: no timing, and nothing of this CPU."""

from collections import Counter
from itertools import combinations

import numpy as np
import pytest

from bytelab.cliffs.confirm import contrast, standing
from bytelab_analysis.cliffs.bands import screen_distances
from bytelab_analysis.cliffs.model import PAGE, Band
from bytelab_analysis.cliffs.steps import screen_sizes


class Machine:
    """30% of noise on each measurement, drift of 30% in waves and in jumps, and rare stalls."""

    def __init__(self, cost, seed, noise=0.3):
        self.cost, self.noise, self.clock = cost, noise, 0
        self.rng = np.random.default_rng([seed, 1])

    def __call__(self, points):
        count, rng = len(points), self.rng
        ticks = self.clock + np.arange(count)
        self.clock += count
        drift = 0.3 * np.sin(ticks / 1700) + 0.3 * (ticks // 2900 % 2) + rng.normal(0, 0.15)
        stalls = np.where(rng.random(count) < 0.005, 10, 1)
        noise = rng.normal(0, self.noise, count)
        return self.cost(np.asarray(points)) * np.exp(drift + noise) * stalls


def confirmed_bands(planted, seed):
    cost = np.full(PAGE, 50.0)
    for band, factor in planted.items():
        cost[[d for d in range(PAGE) if band.contains(d)]] *= factor
    machine, rng = Machine(cost.__getitem__, seed), np.random.default_rng(seed)
    candidates = screen_distances(machine, rng).candidates
    contrasts = contrast(machine, [(c.slow, c.fast) for c in candidates], rng)
    judged = zip(candidates, contrasts, standing(contrasts), strict=True)
    return {candidate.band: figures for candidate, figures, stands in judged if stands}


def random_band(seed):
    """Widths are spread evenly in logarithm, and every fourth band straddles 4,095 and 0."""
    rng = np.random.default_rng([seed, 2])
    width = (1, 512)[seed] if seed < 2 else round(2 ** rng.uniform(0, 9))
    wraps = seed % 4 == 3 and width > 1
    first = PAGE - int(rng.integers(1, width)) if wraps else int(rng.integers(PAGE))
    return Band(first, (first + width - 1) % PAGE)


SWEEPS = [40, pytest.param(200, marks=pytest.mark.slow)]


@pytest.mark.parametrize("sweeps", SWEEPS)
def test_a_planted_band_of_2x_is_found_alone_with_exact_edges_95_times_in_100(sweeps):
    bands = [random_band(seed) for seed in range(sweeps)]
    exact = [list(confirmed_bands({b: 2}, seed)) == [b] for seed, b in enumerate(bands)]
    assert any(band.first > band.last for band in bands)
    assert sum(exact) >= 0.95 * sweeps


@pytest.mark.parametrize("sweeps", SWEEPS)
def test_at_most_5_flat_sweeps_in_100_give_a_false_cliff(sweeps):
    assert sum(bool(confirmed_bands({}, seed)) for seed in range(sweeps)) <= 0.05 * sweeps


@pytest.mark.parametrize(
    "planted",
    [
        {Band(1, 31, 32): 1.6},
        {Band(1, 63, 64): 2},
        {Band(1, 1, 2): 2},
        {Band(250, 9, 256): 3},
        {Band(100, 119, 1024): 3},
        {Band(1, 31): 18, Band(1, 31, 32): 1.5},
        {Band(1, 15): 26, Band(16, 31): 2.4},
        {Band(4000, 40): 3, Band(700, 700): 30, Band(2000, 2511): 2},
    ],
    ids=str,
)
def test_patterns_shelves_and_several_bands_are_each_one_finding_of_the_right_size(planted):
    found = confirmed_bands(planted, seed=1)
    assert found.keys() == planted.keys()
    for band, factor in planted.items():
        assert found[band].ratio == pytest.approx(factor, rel=0.2)
        assert found[band].low < found[band].ratio < found[band].high


def slope(peak, start=65, length=900):
    """The shape of Skylake's rep movsb: a shelf, a summit, a long fall, and holes at every 64."""
    summit = start + length // 3
    cost = np.interp(np.arange(PAGE), [start, summit, start + length], [peak, peak * 0.92, 1])
    cost[:start] = 1
    cost[max(start - 64, 1) : start] = 1 + (peak - 1) / 3
    cost[::64] = 1
    return 50 * cost


def confirmed(cost, seed, noise=0.3):
    machine, rng = Machine(cost.__getitem__, seed, noise), np.random.default_rng(seed)
    candidates = screen_distances(machine, rng).candidates
    stands = standing(contrast(machine, [(c.slow, c.fast) for c in candidates], rng))
    return [candidate for candidate, sure in zip(candidates, stands, strict=True) if sure]


@pytest.mark.parametrize(("peak", "start"), [(1.7, 65), (2.4, 65), (2.4, 2049), (12, 65)])
def test_a_slope_with_holes_is_one_cliff_whose_distances_come_back(peak, start):
    runs = [confirmed(slope(peak, start), seed) for seed in range(5)]
    assert [len(found) for found in runs] == [1] * 5
    for (one,), (other,) in combinations(runs, 2):
        assert len({*one.slow} & {*other.slow}) >= 0.8 * len({*one.slow} | {*other.slow})
    for (one,) in runs:
        assert one.band.holes == 64
        assert one.band.contains(start + 1)
        assert not one.band.contains(start + 63)
        assert one.edges.last[0] < one.band.last < one.edges.last[1] <= start + 900


def test_a_sharp_cliff_on_a_slope_keeps_its_exact_edges():
    cost = slope(2)
    cost[200:231] *= 10
    sharp, soft = confirmed(cost, seed=1)
    assert (sharp.band, sharp.edges) == (Band(200, 230), None)
    assert soft.edges
    assert soft.band.contains(100)
    assert soft.band.contains(300)


def test_a_sharp_band_with_holes_is_one_cliff_that_leaves_them_out():
    assert list(confirmed_bands({Band(1, 511, holes=64): 3}, seed=1)) == [Band(1, 511, holes=64)]


def test_only_a_contrast_that_is_still_open_gets_more_rounds():
    asked, rng = Counter(), np.random.default_rng(0)

    def measure(points):
        asked.update(set(points))
        return np.asarray(points) * np.exp(rng.normal(0, 0.05, len(points)))

    clear, open_ = contrast(measure, [([30], [10]), ([24], [20])], rng)
    assert (clear.verdict, open_.verdict) == ("faster", "inconclusive")
    assert (asked[30], asked[24]) == (20, 60)


def test_a_ripple_of_a_tenth_is_no_cliff():
    assert not confirmed_bands({Band(1, 31, 32): 1.1, Band(500, 900): 1.1}, seed=1)


def test_the_refuge_is_the_roundest_distance_that_is_not_slow():
    def refuge(slow):
        machine = Machine(lambda d: np.where(slow(d), 500.0, 50.0), seed=0)
        return screen_distances(machine, np.random.default_rng(0)).refuge

    assert refuge(lambda d: (d >= 1) & (d <= 31)) == 0
    assert refuge(lambda d: d <= 31) == 2048


def confirmed_steps(cost, seed):
    machine, rng = Machine(cost, seed, noise=0.1), np.random.default_rng(seed)
    _, steps = screen_sizes(machine, rng)
    contrasts = contrast(machine, [([s.slow], [s.fast]) for s in steps], rng)
    return [step for step, stands in zip(steps, standing(contrasts), strict=True) if stands]


@pytest.mark.parametrize("seed", range(5))
def test_a_range_of_slow_sizes_is_found_to_the_byte(seed):
    first, last = map(int, np.random.default_rng(seed).integers([1000, 50_000], [9000, 900_000]))

    def cost(size):
        return 3 + size / 80 * np.where((size >= first) & (size <= last), 10, 1)

    assert [(step.first, step.last) for step in confirmed_steps(cost, seed)] == [(first, last)]


def test_a_size_at_which_one_more_byte_is_faster_is_found():
    (step,) = confirmed_steps(lambda size: 3 + size / np.where(size < 5000, 10, 80), seed=0)
    assert (step.last, step.slow, step.fast) == (4999, 4999, 5000)
    assert 500 < step.first < 1000


def test_a_fall_is_found_though_the_next_screened_size_hides_part_of_it():
    (step,) = confirmed_steps(lambda size: size / np.where(size <= 8192, 70, 105), seed=0)
    assert (step.slow, step.fast) == (8192, 8193)


def test_outgrowing_a_cache_is_a_slope_and_no_cliff():
    def cost(size):
        return 3 + size / 80 * np.interp(size, [16_000, 19_000], [1, 3])

    assert not any(confirmed_steps(cost, seed) for seed in range(5))
