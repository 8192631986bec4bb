"""Scores and users' own metrics, from commands that state their figures."""

import csv
import io
import json
import re

import pytest

from authoring import define, write_experiment
from bytelab.experiments import narrow
from bytelab.targets.counted.cells import with_counts
from bytelab.targets.counted.counter import Counts, Part
from bytelab.targets.counted.hidden import Hidden
from bytelab.targets.counted.symbols import Symbols
from bytelab_analysis.errors import InputError
from bytelab_analysis.model import Sample, Scale
from bytelab_analysis.results.metrics import stored_metric
from bytelab_analysis.rundir import load_run
from scratch import git
from stated_project import commit


def go(tmp_path, file, **times):
    lines = [f"Benchmark{name}-2 \t 10\t {ns} ns/op\t 0 allocs/op\n" for name, ns in times.items()]
    (tmp_path / file).write_text("".join(lines))
    return f"cat {file}"


def measured(bytelab, *words, **options):
    done = bytelab("measure", *words, "--json", "--out", "run", **options)
    export = json.loads(done.stdout)
    return export, [c for c in export["comparisons"] if c["kind"] == "baseline"], done.stderr


def test_each_benchmark_meets_itself_and_one_without_a_match_is_listed(bytelab, tmp_path):
    old = go(tmp_path, "old", A="0.2500", B=1000, Gone=500)
    new = go(tmp_path, "new", A="0.2500", B=2000, New=500)
    export, compared, said = measured(bytelab, "--score", "go", old, new)
    assert [(c["cell"], c["baseline"], c["ratio"], c["verdict"]) for c in compared] == [
        (f"{new},benchmark=BenchmarkA", f"{old},benchmark=BenchmarkA", 1, "same"),
        (f"{new},benchmark=BenchmarkB", f"{old},benchmark=BenchmarkB", 0.5, "slower"),
    ]
    assert compared[0]["rounds"] <= 10  # none is owed for stalls
    assert compared[0]["metrics"]["allocs_per_op"]["verdict"] == "same"
    assert export["cells"][0]["ns_per_op"]["median"] == 0.25
    assert f"only '{old}' has the benchmark BenchmarkGone" in said
    assert f"only '{new}' has the benchmark BenchmarkNew" in said
    assert {cell.timeout_s for cell in load_run(tmp_path / "run").plan.cells} == {1800}


def test_repetitions_in_one_process_give_one_sample(bytelab, tmp_path):
    (tmp_path / "out").write_text("".join(f"BenchmarkA 1 {ns} ns/op\n" for ns in (10, 90, 20)))
    export, compared, _ = measured(bytelab, "--score", "go", "cat out >&2", "--rounds", 2)
    [cell] = export["cells"]
    assert (cell["ns_per_op"]["median"], cell["ns_per_op"]["n"], compared) == (20, 2, [])


def test_a_figure_that_is_too_coarse_is_judged_only_beyond_its_rounding(bytelab, tmp_path):
    old, new = go(tmp_path, "old", A=3, B=3), go(tmp_path, "new", A=4, B=30)
    _, (close, far), _ = measured(bytelab, "--score", "go", old, new)
    assert (close["verdict"], far["verdict"]) == ("inconclusive", "slower")
    assert "too few digits" in close["note"]


@pytest.mark.parametrize(
    ("options", "verdict", "shown"),
    [
        (["--unit", "ms"], "slower", "200 ms .* slower"),
        (["--unit", "req/s"], "faster", "200 req/s .* faster"),
        (["--unit", "points", "--better", "higher"], "faster", "200 points .* 2.00x .* more"),
        (["--unit", "points", "--better", "lower"], "slower", "200 points .* 2.00x .* more"),
    ],
)
def test_a_patterns_unit_and_direction_are_honoured(bytelab, options, verdict, shown):
    words = ["--score", r"got (\d+)", *options, "echo got 100", "echo got 200", "--rounds", 6]
    _, [found], said = measured(bytelab, *words)
    assert found["verdict"] == verdict
    assert re.search(shown, said)
    rows = csv.DictReader(io.StringIO(bytelab("export", "run", "--format", "csv").stdout))
    assert {float(row["score"]) for row in rows} in ({100, 200}, {1e8, 2e8})
    benchstat = bytelab("export", "run", "--format", "benchstat").stdout
    assert re.search(r" 1 (200 req/s|200 score-points|200000000 ns/op)\n", benchstat)


def test_with_the_unit_ops_the_figure_is_the_runs_operations(bytelab, tmp_path):
    words = ["--score", r"operations:(\d+)", "--unit", "ops", "--rounds", 1]
    measured(bytelab, *words, "echo operations:300 operations:400")
    sample = load_run(tmp_path / "run").samples[0]
    assert sample.ops == 700
    assert sample.speed == 700e9 / sample.ns


def test_output_with_no_score_fails_and_is_shown_without_secrets(bytelab):
    command, secret = "seq 100000; echo no tests for $API_TOKEN", "hunter2hunter2"
    words = ["--score", "go", command, "--rounds", 1]
    export, _, _ = measured(bytelab, *words, status=1, env={"API_TOKEN": secret})
    [reason] = export["cells"][0]["reasons"]
    assert re.search("printed no go score .*-bench.* 100000 . no tests for", reason)
    assert secret not in reason
    assert len(reason) < 600


@pytest.mark.parametrize(
    ("body", "said"),
    [
        ('score = "golang"', "did you mean 'go'"),
        ("score = { pattern = 'a(', unit = 's' }", "no regular expression"),
        ("score = { pattern = '(a)(b)', unit = 's' }", "one group"),
        ("score = { pattern = '(.)', unit = 'points' }", "higher or a lower"),
        ("score = { pattern = '(.)', units = 's' }", "did you mean 'unit'"),
        ('score = "go"\ntimer = "wall"', "drop `timer`"),
        ('score = "go"\nmatrix.benchmark = [1]', "another name"),
        ('metric = "score"', "metrics.score = { better"),
        ("metrics.score = { unit = 'points' }", "better"),
    ],
)
def test_mistakes_name_their_remedy(tmp_path, body, said):
    with pytest.raises(InputError, match=re.escape(said)):
        define(tmp_path, body, command="true")


def test_where_keeps_the_benchmarks_named(bytelab, tmp_path):
    command = go(tmp_path, "out", A=100, Ba=100, Bb=100, C=100)
    file = write_experiment(tmp_path, command=command, score="go")
    wanted = ["--where", "benchmark=BenchmarkA", "--where", "benchmark=*B*B*"]
    bytelab("run", file, *wanted, "--rounds", 1, "--out", "run")
    kept = {sample.params["benchmark"] for sample in load_run(tmp_path / "run").samples}
    assert kept == {"BenchmarkA", "BenchmarkBa", "BenchmarkBb"}
    done = bytelab("run", file, "--where", "benchmark=BenchmarkX", "--rounds", 1, status=1)
    assert "printed no benchmark called 'BenchmarkX'" in done.stdout
    with pytest.raises(InputError, match="no cell has the parameter"):
        narrow.where(define(tmp_path, command="true"), ["benchmark=A"])


def test_counts_are_divided_by_the_operations_that_a_run_states(tmp_path):
    [(cell, _)] = define(tmp_path, command="true", score="stress-ng")[0].cells

    def counted(**facts):
        scale = Scale("ops/s", "higher")
        sample = Sample("t", "e", "c", 0, "ok", ns=10**11, ops=38440, facts=facts, scale=scale)
        part = Part(False, Counts(1, 0, 0, 0), [], {}, {})
        return with_counts(cell, [sample], [part], Hidden(Symbols("")), None)[0]

    assert counted(operations=385).ops == 385
    assert "how many operations" in counted().reason


@pytest.fixture
def repository(tmp_path, monkeypatch):
    """Its program states a figure, which the second of three changes takes from 100 to 200."""
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))
    folder = tmp_path / "project"
    folder.mkdir()
    git(folder, "init", "--quiet")
    (folder / "program").write_text(
        '#!/bin/sh\nn=$(cat figure.ns)\necho "BenchmarkA 1 500 ns/op $n allocs/op"\n'
        '[ -z "$BYTELAB_REPORT_FD" ] ||\n'
        'echo "{\\"ns\\": 5, \\"metrics\\": {\\"score\\": $n}}" >"/dev/fd/$BYTELAB_REPORT_FD"\n'
    )
    (folder / "program").chmod(0o755)
    for number, figure in enumerate((100, 100, 200, 200)):
        commit(folder, f"Change {number}", figure=figure)
    return folder


OWN = 'timer = "self"\nmetrics.score = {{ better = "{}", unit = "points" }}'
PATTERN = "score = {{ pattern = '(\\d+) allocs', unit = 'points', better = '{}' }}"


@pytest.mark.parametrize(
    ("body", "options", "status"),
    [
        (OWN.format("lower"), ["--metric", "score"], 1),
        (OWN.format("higher") + '\nmetric = "score"', [], 0),
        ('timer = "self"', ["--metric", "score:lower"], 1),
        ('timer = "self"', ["--metric", "score"], 2),
        (PATTERN.format("lower"), [], 1),
        ('score = "go"', ["--metric", "allocs/op"], 1),
    ],
)
def test_the_gate_judges_in_the_declared_direction(bytelab, repository, body, options, status):
    file = write_experiment(repository, body, command="./program")
    words = ["HEAD~3", "HEAD", *options, "--build", "true", "--only", file.name, "--rounds", 6]
    done = bytelab("gate", *words, cwd=repository, status=status)
    assert re.search("score:higher" if status == 2 else r"2\.00x", done.stdout + done.stderr)


def test_bisect_follows_a_score(bytelab, repository):
    file = write_experiment(repository, PATTERN.format("lower"), command="./program")
    words = ["HEAD~3", "HEAD", "--build", "true", "--only", file.name]
    assert re.search(r"(?s)Change 2.*2\.00x", bytelab("bisect", *words, cwd=repository).stdout)


def test_a_stored_name_keeps_a_metrics_direction():
    metric = stored_metric("hits/op:higher:calls")
    assert (metric.label, metric.better, metric.unit) == ("hits/op", "higher", "calls")
    assert stored_metric("speed").is_speed
