"""What people and other tools are told of a run with environments."""

import csv
import io
import json
from dataclasses import replace

import pytest
from rich.console import Console

from authoring import define
from bytelab.causes.differences import differences_of
from bytelab.terminal.regressions import print_regressions
from bytelab_analysis.compare import compare_runs
from bytelab_analysis.decisions.regressions import NOT_JUDGED, guarded_comparisons
from bytelab_analysis.document.blocks import Figure, walk
from bytelab_analysis.document.to_terminal import write_blocks
from bytelab_analysis.export import export_run
from bytelab_analysis.history.snapshot import take_snapshot
from bytelab_analysis.report.brief import brief_account
from bytelab_analysis.report.outline import build_document
from bytelab_analysis.report.patch import patches
from bytelab_analysis.summary import Summary
from environment_runs import ABSENT, JEMALLOC, MISSING, MUSL, SYSTEM, counts, in_environments
from synthetic import synthetic_run


@pytest.fixture(scope="module")
def run(tmp_path_factory):
    path = tmp_path_factory.mktemp("environments") / "run"
    return in_environments(path, [SYSTEM, JEMALLOC, ABSENT, MUSL])


def exported(run, format_name):
    export_run(run, format_name, out := io.StringIO())
    return out.getvalue()


def on_terminal(run, width=1000):
    write_blocks(brief_account(run), Console(file=(out := io.StringIO()), width=width))
    return out.getvalue()


def words(text):
    return " ".join(text.split())


def test_the_report_says_for_which_cells_an_environment_matters_and_what_it_was(run):
    text = exported(run, "markdown")
    assert "2 slower and 4 same, of 6 cells. Slower: write python (0.499x) and read python" in text
    assert "2 same and 4 not affected, of 6 cells" in text
    assert "| cell | system | jemalloc | musl |" in text
    assert "1.00 GiB/s (without musl)" in text
    assert "libjemalloc.so 5.3.0" in text
    assert "musl 1.2.3" in text


@pytest.mark.parametrize("medium", ["terminal", "mail", "summary"])
def test_a_missing_environment_and_the_unaffected_cells_are_each_told_once(run, medium):
    text = words(on_terminal(run) if medium == "terminal" else exported(run, medium))
    assert text.count(MISSING) == 1
    assert text.count("was not seen to take effect") == 1
    assert "musl was not seen to take effect in 4 cells" in text
    assert "libjemalloc.so 5.3.0" in text


def test_a_figure_and_its_verdict_share_a_line_of_80_columns(run):
    lines = [*map(words, on_terminal(run, 80).splitlines())]
    assert "jemalloc 0.502 GiB/s 0.501x (0.489 to 0.509) slower" in lines


def test_nothing_is_compared_where_the_first_environment_is_missing(tmp_path):
    run = in_environments(tmp_path / "run", [ABSENT, JEMALLOC])
    assert "Nothing was compared, as mimalloc is missing" in on_terminal(run)
    assert "Nothing was compared, as mimalloc is missing" in exported(run, "markdown")


def test_a_failure_in_one_environment_is_told_with_its_name(run):
    def crashed(sample):
        is_struck = (sample.target, sample.experiment, sample.cell) == ("jemalloc", "read", "c")
        return replace(sample, status="failed", reason="SIGSEGV") if is_struck else sample

    text = on_terminal(replace(run, samples=[*map(crashed, run.samples)]))
    assert "failed: read c (in jemalloc): SIGSEGV" in text
    assert "jemalloc against system: Failed only here: read c." in text


def test_a_sweep_shows_the_points_that_moved_and_a_line_for_each_environment(tmp_path):
    def measure(_, trial):
        slow = 90 if trial.target == "jemalloc" else None
        return [{"point": {"size": n}, "gib": 1 if n == slow else 2} for n in range(100)]

    definitions = define(tmp_path, name="sweep", command="true")
    run = synthetic_run(tmp_path / "run", definitions, measure, 6, environments=[SYSTEM, JEMALLOC])
    text = on_terminal(run)
    assert [line.split()[0] for line in text.splitlines() if "GiB/s" in line] == ["size=90"]
    assert "sweep, 99 other cells: jemalloc: 99 same" in words(text)
    chart = next(b for b in walk(build_document([run]).sections) if isinstance(b, Figure)).chart
    assert len(chart.panels) == 1
    assert [meaning for *_, meaning in chart.legend] == ["system", "jemalloc"]


def test_kernels_and_environments_get_a_table_for_each_kernel(tmp_path):
    run = in_environments(tmp_path / "run", [SYSTEM, JEMALLOC], ["stock", "patched"])
    text = exported(run, "markdown")
    assert "Cells against environments, on stock" in text
    assert "Cells against environments, on patched" in text
    assert "patched+jemalloc beats stock+jemalloc" in text
    assert "stock+jemalloc loses" not in text
    mail = words(exported(run, "mail").replace("|", ""))
    assert "read, on patched+jemalloc against patched+system" in mail


def test_a_patch_is_traced_against_the_first_kernel_in_the_same_environment(tmp_path):
    kernels = ["stock", "patched"]
    run = in_environments(tmp_path / "run", [SYSTEM, JEMALLOC], kernels, lambda *_: counts())
    for target, described in run.manifest["targets"].items():
        described["changed_functions"] = ["do_madvise"] if "patched" in target else []
    for sample in run.samples:
        sample.reached = {"do_madvise": 1000 * ("jemalloc" in sample.target)}
    summary = Summary(run)
    unreached = {target: patch.unreached for target, patch in patches(summary).items()}
    assert unreached == {"patched+system": ["do_madvise"], "patched+jemalloc": []}
    assert not any(c.doubts for c in summary.comparisons if c.across_environments)
    assert "patched+jemalloc against stock+jemalloc: The patch changes" in on_terminal(run)


def test_exports_name_the_environment_and_mark_or_omit_what_it_did_not_affect(run):
    document = json.loads(exported(run, "json"))
    marked = {(c["environment"], c["cell"]) for c in document["cells"] if c["unaffected"]}
    assert marked == {("musl", "rust"), ("musl", "python")}
    assert document["environments"][1]["versions"]["libjemalloc.so"] == "5.3.0"
    across = [c for c in document["comparisons"] if c["kind"] == "environment"]
    assert {c["baseline_environment"] for c in across} == {"system"}
    rows = csv.DictReader(io.StringIO(exported(run, "csv")))
    assert {(row["environment"], row["cell"]) for row in rows if row["unaffected"]} == marked
    names = json.loads(exported(run, "bencher"))
    assert [name for name in names if "musl" in name] == ["read/c on musl", "write/c on musl"]
    parts = exported(run, "benchstat").split("environment: ")
    assert ["/rust" in part for part in parts if part.startswith("musl")] == [False, False]
    assert {key.cell for key in take_snapshot(run).medians if key.target == "musl"} == {"c"}


def test_compare_names_an_environment_whose_definition_changed(run):
    tuned = [
        replace(each, env={"MALLOC_CONF": "x"}) if each == JEMALLOC else each
        for each in run.plan.environments
    ]
    found = compare_runs(run, replace(run, plan=replace(run.plan, environments=tuned)))
    assert found.differences == [
        ("environment jemalloc", "preload libjemalloc.so", "MALLOC_CONF=x, preload libjemalloc.so")
    ]


def test_causes_are_sought_between_environments(run):
    sides = {(c.candidate.target, c.baseline.target) for c in differences_of(Summary(run))}
    assert sides == {("jemalloc", "system")}


@pytest.mark.parametrize("other", [ABSENT, MUSL])
def test_an_environment_that_was_missing_or_had_no_effect_does_not_pass(tmp_path, capsys, other):
    summary = Summary(in_environments(tmp_path / "run", [SYSTEM, other]))
    assert print_regressions(guarded_comparisons(summary), summary.results) == NOT_JUDGED
    [line] = capsys.readouterr().err.splitlines()
    assert other.name in line
