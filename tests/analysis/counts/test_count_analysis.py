"""What is read from a counted run: changed functions, caveats and claims. No guest is booted."""

import pytest

from bytelab.terminal.console import show
from bytelab_analysis.claims.judge import judge_claims
from bytelab_analysis.counts import caveats, changes, format_count
from bytelab_analysis.report.sections.counts import brief_counts
from bytelab_analysis.summary import Summary
from counted import STOCK, counted_run


@pytest.fixture(scope="module")
def summary(tmp_path_factory):
    experiments = ("pipe-ladder", "gup-pin", "fsread-phases")
    return Summary(counted_run(tmp_path_factory.mktemp("counted") / "run", experiments))


def test_the_functions_that_changed_are_ranked_and_the_others_left_out(summary):
    [found] = [each for each in changes(summary) if each.cell == "write-read"]
    assert (found.baseline, found.target, found.unit) == ("stock", "no-psi", "instr/B")
    assert [shift.name for shift in found.functions] == ["psi_group_change", "psi_task_switch"]
    assert found.functions[0].before == pytest.approx(70 / 4096, rel=1e-4)
    assert [(s.name, round(s.share, 4)) for s in found.categories] == [("PSI", -0.1)]
    assert found.comparisons[0].verdict == "faster"


def test_a_cell_that_spins_says_so_and_gets_no_table_or_verdict(summary):
    assert "busy-loop" not in [each.cell for each in changes(summary)]
    assert any("spin" in sentence and "busy-loop" in sentence for sentence in caveats(summary))
    spinning = [c for c in summary.comparisons if c.candidate.name == "busy-loop"]
    assert {comparison.verdict for comparison in spinning} == {"inconclusive"}


def test_the_terminal_names_the_functions_and_what_counts_cannot_see(summary, capsys):
    show(brief_counts(summary))
    said = " ".join(capsys.readouterr().out.split())
    assert "psi_group_change" in said
    assert "cannot see caches, contention, or what a mitigation costs" in said
    assert "whole processes, start-up and exit included: pipe-ladder sysbench-read" in said


def test_equal_kernels_get_no_table(tmp_path, capsys):
    run = counted_run(tmp_path / "run", ["gup-pin"], {"stock": STOCK, "no-smap": STOCK})
    show(brief_counts(Summary(run)))
    assert "function" not in capsys.readouterr().out


def test_counts_decide_claims_about_work_and_no_claim_about_time(summary):
    verdicts = {each.id: each.verdict for each in judge_claims(summary)}
    decided = {name for name, verdict in verdicts.items() if verdict != "not-measured"}
    assert decided == {"kernel-psi", "gup-huge", "read-instruction"}
    assert {verdicts[name] for name in decided} == {"reproduced"}


def test_psi_that_is_still_there_contradicts_its_claim(tmp_path):
    run = counted_run(tmp_path / "run", ["pipe-ladder"], {"stock": STOCK, "no-psi": STOCK})
    [claim] = [each for each in judge_claims(Summary(run)) if each.id == "kernel-psi"]
    assert claim.verdict == "contradicted"


@pytest.mark.parametrize(
    ("value", "text"),
    [(0, "0"), (0.0000123456, "0.0000123"), (-0.9996, "-1.00"), (12345.6, "12,346")],
)
def test_a_count_has_three_digits_and_no_exponent(value, text):
    assert format_count(value) == text
