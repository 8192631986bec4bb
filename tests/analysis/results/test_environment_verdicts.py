"""What is compared with what in a run with environments, and which cells get no verdict."""

from dataclasses import replace

import pytest

from bytelab_analysis.decisions.questions import open_comparisons
from bytelab_analysis.model import Footprint
from bytelab_analysis.rundir.command import run_command
from bytelab_analysis.summary import Summary
from bytelab_analysis.wording.premises import premise_notes
from environment_runs import JEMALLOC, SYSTEM, counts, in_environments


def across(run, cell):
    return {
        (c.candidate.target, c.baseline.target): c
        for c in Summary(run).comparisons
        if c.across_targets and (c.candidate.experiment, c.candidate.name) == ("read", cell)
    }


def test_a_comparison_changes_the_kernel_or_the_environment_and_never_both(tmp_path):
    run = in_environments(tmp_path / "run", [SYSTEM, JEMALLOC], ["stock", "patched"])
    assert {sides: (c.kind, c.verdict) for sides, c in across(run, "python").items()} == {
        ("stock+jemalloc", "stock+system"): ("environment", "slower"),
        ("patched+jemalloc", "patched+system"): ("environment", "slower"),
        ("patched+system", "stock+system"): ("kernel", "faster"),
        ("patched+jemalloc", "stock+jemalloc"): ("kernel", "faster"),
    }


def test_a_cell_that_its_environment_cannot_affect_gets_a_doubt_and_no_more_rounds(tmp_path):
    run = in_environments(tmp_path / "run")
    assert across(run, "c")["musl", "system"].verdict == "same"
    found = across(run, "rust")["musl", "system"]
    assert found.verdict == "inconclusive"
    assert [str(doubt) for doubt in found.doubts] == [
        "not-loaded: musl was not seen to take effect in 'rust' (rust is not one of the C "
        "workloads that it rebuilds); judge it by the lab's C workloads"
    ]
    assert not [*open_comparisons(Summary(run))]


def with_footprint(run, footprint):
    samples = [replace(s, footprint=s.footprint and footprint) for s in run.samples]
    return replace(run, samples=samples)


def test_a_preload_that_was_not_mapped_leaves_its_cell_unaffected(tmp_path):
    run = in_environments(tmp_path / "run", [SYSTEM, JEMALLOC])
    run = with_footprint(run, Footprint(not_loaded=["/usr/lib/libjemalloc.so.2"]))
    [found] = across(run, "c").values()
    assert found.unaffected == [found.candidate]
    assert "from shared libraries" in found.note


def test_the_labs_cells_do_not_get_the_rules_for_users_commands_with_a_footprint(tmp_path):
    run = in_environments(tmp_path / "run", [SYSTEM, JEMALLOC])
    run = with_footprint(run, Footprint(state="shared", shared=["file"]))
    samples = [replace(s, cost_ns=10**6) for s in run.samples]
    summary = Summary(replace(run, samples=samples, plan=replace(run.plan, budget_s=20)))
    assert {c.verdict for c in summary.comparisons} == {"same", "slower"}
    assert not any(c.rounds_owed for c in summary.comparisons)
    assert not premise_notes(summary)


@pytest.mark.parametrize(
    ("changed", "label", "verdict", "doubts"),
    [
        ({}, "total instructions", "same", []),
        ({"user": 1500}, "total instructions", "slower", []),
        ({"kernel": 900, "user": 1500}, "total instructions", "slower", []),
        ({"user": 990, "bulk": 40960}, "bulk bytes", "slower", []),
        ({"locked": 5}, "total instructions", "inconclusive", ["blind"]),
    ],
)
def test_counted_environments_are_judged_by_user_instructions_too(
    tmp_path, changed, label, verdict, doubts
):
    def measured(_cell, _kernel, environment):
        return counts(**changed) if environment == "jemalloc" else counts()

    run = in_environments(tmp_path / "run", [SYSTEM, JEMALLOC], ["stock"], measured)
    [found] = across(run, "c").values()
    assert (found.metric.label, found.verdict) == (label, verdict)
    assert [doubt.name for doubt in found.doubts] == doubts
    if doubts:
        assert found.note.endswith(
            "--kernel stock --environment system --environment jemalloc --accel kvm"
        )


def test_the_command_that_repeats_a_run_names_a_users_environment_by_its_file(tmp_path):
    mine = replace(JEMALLOC, source="@{home}/my envs.toml")
    plan = in_environments(tmp_path / "run", [SYSTEM, mine], ["stock", "patched"]).plan
    experiment = replace(plan.experiments[0], source="")
    assert run_command(plan, [experiment]) == (
        "bytelab run read --kernel stock --kernel patched --environment system "
        "--environment ~/'my envs.toml:jemalloc'"
    )
