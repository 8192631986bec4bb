"""Bisect's search over real git histories, with made-up speeds and noise."""

import math
import os
import random
import subprocess

import pytest
from made_up_noise import carry_out, experiment

from bytelab.revisions.bisect.commit_targets import HostBuilds
from bytelab.revisions.bisect.comparisons import CommitRange
from bytelab.revisions.bisect.measuring import CellBench, Runs
from bytelab.revisions.bisect.slowdown_search import Search
from bytelab.revisions.git.clone import Clone
from bytelab.revisions.git.repository import Repository
from bytelab.revisions.planning import RunOptions
from bytelab_analysis.revisions.bisection import short
from bytelab_analysis.revisions.gate import CellOutcome
from bytelab_analysis.stats import Estimate
from scratch import git


class History:
    """Commits by number. Each follows the one before it, unless `parents` says otherwise."""

    def __init__(self, folder, count, parents=None):
        self.ancestry, stream = [], ""
        for n in range(count):
            own = (parents or {}).get(n, [n - 1] if n else [])
            self.ancestry.append({n}.union(*(self.ancestry[parent] for parent in own)))
            stream += (
                f"commit refs/heads/c{n}\nmark :{n + 1}\ncommitter T <t@t> {n} +0000\ndata 0\n"
            )
            stream += "".join(f"{'merge' if i else 'from'} :{p + 1}\n" for i, p in enumerate(own))
        git(folder, "init", "--quiet", "history")
        subprocess.run(
            ["git", "fast-import", "--quiet"],
            input=stream.encode(),
            cwd=folder / "history",
            check=True,
        )
        self.repository = Repository(folder / "history")
        self.ids = git(folder / "history", "rev-parse", *(f"c{n}" for n in range(count))).split()
        self.clone = Clone(self.repository, folder / "clone", os.environ)

    def bisect(self, slowdowns, broken=(), seed=0, noise=0.03, good=0, fluke=None):
        """The outcome, and the suspects of each slowdown. `fluke` is slow in its own step alone."""
        ids, rng = self.ids, random.Random(seed)
        cost = {
            short(ids[n]): math.prod(slowdowns.get(each, 1) for each in ancestry)
            for n, ancestry in enumerate(self.ancestry)
        }

        class MadeUp(Runs):
            def obstacle(self, commit):
                return "it does not build" * (ids.index(commit) in broken)

            def run(self, purpose, plan, commits, follow_up, layouts):
                odd = fluke and purpose == "step" and commits[1] == ids[fluke] and short(commits[1])
                return carry_out(
                    plan, follow_up, lambda _, t: cost[t] * (1 + (t == odd)), rng, noise
                )

        definitions = experiment(1)
        cell = CellOutcome("e", "c0", definitions[0].cells[0][0].id, "slower")
        runs = MadeUp(HostBuilds, None, RunOptions([], seed))
        bench = CellBench(runs, self.repository, definitions, cell, profile=False)
        ratio = cost[short(ids[good])] / cost[short(ids[-1])]
        ratio = min(ratio, 0.9) * rng.uniform(0.98, 1.02)
        ends = CommitRange(ids[good], ids[-1], Estimate(ratio, ratio - 0.03, ratio + 0.03, 8))
        search = Search(self.clone, bench, ends, 0.05)
        outcome = search.run()
        return outcome, sorted([*map(ids.index, c.bracket.suspects)] for c in search.confirmed)


@pytest.fixture(scope="module")
def line(tmp_path_factory):
    return History(tmp_path_factory.mktemp("line"), 65)


@pytest.mark.slow
def test_ten_percent_is_found_among_64_commits_that_do_not_all_build(line):
    right = 0
    for seed in range(6):
        rng = random.Random(seed)
        guilty = rng.randint(1, 64)
        broken = set(rng.sample(range(1, 64), 8)) - {guilty - 1, guilty}
        right += line.bisect({guilty: 1.1}, broken, seed, noise=0.06) == ("found", [[guilty]])
    assert right == 6


@pytest.mark.parametrize("sizes", [(1.1, 1.1), (1.05, 1.05), (2, 1.1), (1.08, 1.3)])
def test_two_steps_are_both_found_and_neither_is_the_culprit(line, sizes):
    assert line.bisect(dict(zip((13, 41), sizes, strict=True))) == ("several steps", [[13], [41]])


def test_a_step_under_the_margin_does_not_save_a_large_one(line):
    assert line.bisect({13: 1.02, 41: 1.5}) == ("found", [[41]])


def test_a_gradual_slowdown_has_no_culprit(line):
    assert line.bisect(dict.fromkeys(range(1, 65), 1.003), noise=0.01) == ("several steps", [])


def test_skipped_commits_hide_the_culprit_even_if_it_builds(line):
    assert line.bisect({30: 1.2}, broken={29, 30}) == ("hidden", [[29, 30, 31]])
    assert line.bisect({30: 1.2}, broken={29}) == ("hidden", [[29, 30]])


def test_a_step_that_went_the_wrong_way_is_put_right(line):
    assert line.bisect({50: 1.2}, fluke=32) == ("found", [[50]])


def test_ends_that_only_seemed_to_differ_convict_nobody(line):
    assert [line.bisect({}, seed=seed) for seed in range(2)] == [("undecided", [])] * 2


def test_a_culprit_on_a_merged_branch_is_found(tmp_path):
    history = History(tmp_path, 16, {8: [3], 13: [7, 12]})
    for guilty in (6, 8, 10, 13):
        assert history.bisect({guilty: 1.2}) == ("found", [[guilty]])


def test_a_branch_that_merely_lacks_an_earlier_gain_is_not_blamed(tmp_path):
    history = History(tmp_path, 18, {5: [1], 15: [4, 14]})
    assert history.bisect({2: 0.5, 16: 1.2}, good=3) == ("found", [[16]])
