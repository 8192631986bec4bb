"""Instructions and cycles in results, comparisons and exports."""

import io
from dataclasses import replace

import pytest

from authoring import define
from bytelab.commands._publish import regression_status
from bytelab.run.layout_sets import over_layouts
from bytelab_analysis.compare import compare_runs
from bytelab_analysis.export import export_run
from bytelab_analysis.history.snapshot import take_snapshot
from bytelab_analysis.model import Sample
from bytelab_analysis.report.sections.tables import results_table
from bytelab_analysis.report.subjects import all_columns, load_subjects
from bytelab_analysis.results.metrics import INSTRUCTIONS
from bytelab_analysis.summary import Summary
from bytelab_analysis.wording.premises import premise_notes
from synthetic import synthetic_run

FULL, USER = "user and kernel", "user only"
ON_BOTH = {"gib": 1, "facts": {"no_instructions": "it ran on both; use --cpus 0-7"}}


def counted(per_byte, scope=FULL):
    return {"gib": 1, "metrics": {"instructions": per_byte << 30}, "facts": {"counters": scope}}


def run_of(folder, first, second, name="run", **options):
    """The cells a and b, whose samples are given as functions of the round."""
    body = 'cell = [{ name = "a" }, { name = "b" }]'
    definitions = define(folder, body, command="true", metric="instructions")

    def measure(cell, trial):
        return (first if cell.name == "a" else second)(trial.round)

    return synthetic_run(folder / name, definitions, measure, rounds=12, **options)


def judged(run):
    return next(each for each in Summary(run).comparisons if each.kind == "baseline")


def test_a_few_rounds_without_counts_are_left_out_and_named(tmp_path):
    run = run_of(tmp_path, lambda _: counted(2), lambda n: counted(3) if n else ON_BOTH)
    assert (judged(run).verdict, judged(run).ratio.n) == ("slower", 11)
    assert any("'b'" in note and "--cpus 0-7" in note for note in premise_notes(Summary(run)))


@pytest.mark.parametrize("counted_rounds", [0, 6])
def test_a_cell_that_lacks_half_its_counts_does_not_pass(tmp_path, counted_rounds, capsys):
    run = run_of(
        tmp_path, lambda _: counted(2), lambda n: counted(2) if n < counted_rounds else ON_BOTH
    )
    assert regression_status(Summary(run)) == 3
    assert "--cpus 0-7" in capsys.readouterr().err


def test_rounds_on_another_kind_of_core_are_not_pooled(tmp_path):
    big, small = counted(2, f"{FULL}, cpu_core"), counted(9, f"{FULL}, cpu_atom")
    result = Summary(run_of(tmp_path, lambda n: big if n > 2 else small, lambda _: big)).results[0]
    assert set(result.values(INSTRUCTIONS).values()) == {2}
    assert result.unit_of(INSTRUCTIONS) == "instr/B (cpu_core)"


def test_counts_of_different_scope_get_no_verdict_and_share_no_history(tmp_path):
    full = run_of(tmp_path, lambda _: counted(3), lambda _: counted(3), "full")
    user = run_of(tmp_path, lambda _: counted(1, USER), lambda _: counted(1, USER), "user")
    changes = compare_runs(full, user, 0.05).changes
    assert [[doubt.name for doubt in each.doubts] for each in changes] == [["counter-scope"]] * 2
    assert not take_snapshot(full).medians.keys() & take_snapshot(user).medians.keys()


def test_every_row_of_the_terminals_table_has_its_scope(tmp_path):
    run = run_of(tmp_path, lambda _: counted(2, USER), lambda _: counted(3, USER))
    run.plan.metric = "throughput"
    (column,) = all_columns(load_subjects([run]))
    _, further = results_table(run.plan.experiments[0], column, brief=True)
    assert [row[-1].lead for row in further.rows] == [f"{n}.00 instr/B (user only)" for n in (2, 3)]


@pytest.mark.parametrize("form", ["json", "csv", "benchstat", "bencher"])
def test_an_export_has_the_counts_and_their_scope(tmp_path, form):
    run = run_of(tmp_path, lambda _: counted(731, USER), lambda _: counted(731, USER))
    export_run(run, form, out := io.StringIO())
    assert "731" in out.getvalue()
    assert USER in out.getvalue().replace("-", " ")


def test_in_a_counted_run_instructions_are_the_kernels_and_user_spaces_together(tmp_path):
    def sample(user):
        metrics = {"kernel_instructions": 1 << 30, "user_instructions": user << 30}
        return lambda _: {"gib": 1, "metrics": metrics}

    found = judged(run_of(tmp_path, sample(1), sample(2), accel="count"))
    assert (found.verdict, found.ratio.median) == ("slower", pytest.approx(2 / 3))


def test_a_set_of_layouts_keeps_the_count_for_each_operation():
    one = Sample("t", "e", "c", 0, "ok", ns=10, facts={"counters": FULL})
    runs = [replace(one, ops=ops, metrics={"instructions": 5 * ops}) for ops in (100, 400)]
    ((mean,),) = over_layouts([0, 1], lambda layout: [[runs[layout]]])
    assert INSTRUCTIONS.read(mean) == pytest.approx(5)
