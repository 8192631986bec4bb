"""Seeded histories of 60 runs, in which whole runs drift by 5%."""

import math
import random

import pytest

from bytelab_analysis.history.snapshot import SeriesKey, Snapshot
from bytelab_analysis.history.timeline import build_timelines
from bytelab_analysis.history.wording import timeline_sentences

SEEDS = range(20)


def timeline(seed, factor, cells=8, wandering=False, noise=0.02):
    """`factor(cell, night)` is the truth. One figure in fifty is spoilt by a stall."""
    rng, drift, runs = random.Random(seed), 0.0, []
    for night in range(60):
        drift = drift * wandering + rng.gauss(0, 0.05)
        medians = {}
        for cell in range(cells):
            error = rng.gauss(0, noise) - (rng.random() < 0.02) * rng.expovariate(3)
            key = SeriesKey("trial", str(cell), "native", "native", "throughput", "B/s")
            medians[key] = (cell + 1) * factor(cell, night) * math.exp(drift + error)
        runs.append(Snapshot(str(night), f"{night:02}", "a machine", medians, {}, {}))
    [found] = build_timelines(runs)
    return found


def dated(found):
    return [(change.key.cell, int(change.after.name)) for change in found.changes]


@pytest.mark.parametrize("wandering", [False, True])
def test_a_lasting_change_of_15_percent_is_dated_to_the_run(wandering):
    right = 0
    for seed in SEEDS:
        at, size = 5 + 2 * seed, 1.15 ** (-1) ** seed

        def factor(cell, night, at=at, size=size):
            return size if cell == 2 and night >= at else 1

        right += dated(timeline(seed, factor, wandering=wandering)) == [("2", at)]
    assert right >= 19


def test_the_interval_of_a_change_covers_even_among_few_cells():
    found = [timeline(s, lambda c, n: 0.8 if c == 0 and n >= 20 else 1, cells=4) for s in range(40)]
    assert sum(each.changes[0].low < 0.8 < each.changes[0].high for each in found) >= 36


@pytest.mark.parametrize("noise", [0, 0.02, 0.06])
def test_flat_histories_seldom_have_a_change(noise):
    flat = [timeline(seed, lambda *_: 1, wandering=seed % 2, noise=noise) for seed in SEEDS]
    assert sum(bool(found.changes) for found in flat) <= 1


def test_a_change_that_was_reverted_is_two_changes_and_two_bad_nights_are_none():
    bad = {1: range(20, 28), 4: range(40, 42)}
    found = timeline(1, lambda cell, night: 0.7 if night in bad.get(cell, ()) else 1)
    assert dated(found) == [("1", 20), ("1", 28)]


def test_a_slowdown_of_every_cell_is_the_whole_runs_and_no_cells():
    found = timeline(1, lambda _, night: 0.7 if night >= 33 else 1)
    assert (dated(found), [shift.after.name for shift in found.whole_shifts]) == ([], ["33"])


def test_a_lone_cell_is_followed_with_a_warning_about_drift():
    found = timeline(1, lambda _, night: 0.5 if night >= 30 else 1, cells=1)
    assert dated(found) == [("0", 30)]
    assert "cannot be told from" in timeline_sentences(found)[1]
