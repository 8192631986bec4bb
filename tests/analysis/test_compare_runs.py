import random

import pytest
from scipy.stats import mannwhitneyu

from authoring import define
from bytelab_analysis.compare import compare_runs
from bytelab_analysis.stats.unpaired import shift_interval
from report_runs import ladder
from synthetic import synthetic_run


def many_cells(path, speed):
    definitions = define(path.parent, f"matrix.n = {list(range(200))}", command="true {n}")
    return synthetic_run(path, definitions, lambda c, _: speed(c.params["n"]), rounds=6, noise=0)


def test_the_differences_come_first_and_a_regression_fails_only_when_asked(tmp_path, bytelab):
    ladder(tmp_path / "a", cpu="Old CPU")
    ladder(tmp_path / "b", {"lend": 4}, cpu="New CPU")
    out = bytelab("compare", "a", "b").stdout
    assert out.index("machine.cpu.model") < out.index("lend")
    assert next(line for line in out.splitlines() if line.startswith("lend")).endswith("slower")
    assert "unpaired" in out
    assert "1 slower, 3 same" in out
    bytelab("compare", "a", "b", "--fail-on-regression", status=1)
    bytelab("compare", "b", "a", "--fail-on-regression")
    bytelab("compare", "a", "b", "--fail-on-regression", "--margin", "150")


def test_a_cell_that_starts_failing_is_a_regression(tmp_path, bytelab):
    ladder(tmp_path / "a")
    ladder(tmp_path / "b", {"lend": {"status": "failed", "reason": "wrong bytes"}})
    out = bytelab("compare", "a", "b", "--fail-on-regression", status=1).stdout
    assert "failed in B only: ladder lend: wrong bytes" in out


@pytest.mark.parametrize(
    ("options", "why"), [({"rounds": 3}, "under 6 rounds"), ({"accel": "tcg"}, "emulated")]
)
def test_a_gate_that_can_judge_nothing_does_not_pass(tmp_path, bytelab, options, why):
    ladder(tmp_path / "a", **options)
    ladder(tmp_path / "b", {"lend": 1}, **options)
    assert why in bytelab("compare", "a", "b", "--fail-on-regression", status=2).stderr


def test_runs_with_no_cell_in_common_are_refused(tmp_path, bytelab):
    ladder(tmp_path / "a")
    many_cells(tmp_path / "b", lambda _: 1)
    assert "no cell in common" in bytelab("compare", "a", "b", status=2).stderr


def test_two_runs_of_one_kernel_each_meet_whatever_the_kernels_are_called(tmp_path):
    old = ladder(tmp_path / "a", targets=["stock"], accel="kvm")
    new = ladder(tmp_path / "b", {"lend": 16}, targets=["no-psi"], accel="kvm")
    assert compare_runs(old, new).tally == "1 faster, 3 same"


def test_noise_in_many_cells_raises_no_alarm_but_one_real_loss_is_caught(tmp_path):
    jitter = random.Random(7)
    old = many_cells(tmp_path / "a", lambda _: jitter.lognormvariate(0, 0.1))
    new = many_cells(tmp_path / "b", lambda n: jitter.lognormvariate(0, 0.1) / (3 if n == 5 else 1))
    changes = compare_runs(old, new, margin=0).changes
    assert sum(c.rule.tests > 1 for c in changes) > 3  # these seemed changed, each by itself
    assert [c.candidate.name for c in changes if c.verdict in ("faster", "slower")] == ["n=5"]


@pytest.mark.parametrize(("ours", "theirs"), [(6, 6), (6, 10), (10, 10), (7, 20), (20, 20)])
def test_the_statistics_agree_with_scipy(ours, theirs):
    jitter = random.Random(ours * theirs)
    a, b = ([jitter.lognormvariate(m, 0.2) for _ in range(n)] for m, n in ((1, ours), (0, theirs)))
    low = shift_interval(a, b).low

    def p_value(ratio):
        return mannwhitneyu(a, [value * ratio for value in b], method="exact").pvalue

    assert p_value(low * (1 - 1e-9)) <= 0.05
    assert p_value(low * (1 + 1e-9)) > 0.04


def test_one_stalled_round_does_not_hide_a_slowdown(tmp_path, bytelab):
    definitions = define(tmp_path, "matrix.n = [1, 2]", command="true {n}")
    synthetic_run(tmp_path / "a", definitions, lambda *_: 2, rounds=10)
    synthetic_run(
        tmp_path / "b", definitions, lambda _, trial: 0.02 if trial.round == 4 else 1, rounds=10
    )
    assert "2 slower" in bytelab("compare", "a", "b", "--fail-on-regression", status=1).stdout
