"""--margin, --budget, --fail-on-regression and the account of a run, through the command line."""

import csv
import io
import json
import os
import subprocess

import pytest

from authoring import write_experiment
from bytelab_analysis.results.metrics import METRICS, Metric
from bytelab_analysis.rundir import MANIFEST, SAMPLES, load_run, write_json

REPORT = """printf '{"bytes": 4096, "ns": %d, "metrics": {"latency_p99_ns": %d}}\\n' \\
    "$(($1 + RANDOM % $2))" "$((9000000 / $1))" >&"$BYTELAB_REPORT_FD"
"""


def stated(folder, times, jitter=1, **keys):
    """Its cells state their own times, so the answers do not depend on this machine."""
    (folder / "report.sh").write_text(REPORT)
    command = f"bash report.sh {{ns}} {jitter}"
    return write_experiment(folder, f"matrix.ns = {times}", timer="self", command=command, **keys)


def export(bytelab, run="run"):
    return json.loads(bytelab("export", run, "--format", "json").stdout)


def test_the_margin_decides_and_a_settled_run_stops_once_it_would_have_met_a_stall(
    tmp_path, bytelab
):
    file = stated(tmp_path, [1000, 1030])
    out = bytelab("run", file, "--budget", "600", "--fail-on-regression", "--out", "run").stdout
    assert "Decided 2 of 2 comparisons, at a margin of 5%." in out
    assert [(c["verdict"], c["rounds"]) for c in export(bytelab)["comparisons"]] == [
        ("same", 60)
    ] * 2
    done = bytelab("run", file, "--margin", "0.5%", "--fail-on-regression", status=1)
    assert "regression: trial ns=1030: 0.971x (0.971 to 0.971) slower" in done.stderr


def test_an_open_run_resumes_with_what_is_left_of_its_budget(tmp_path, bytelab):
    file = stated(tmp_path, [1000, 1001], jitter=1000)
    out = bytelab("run", file, "--margin", "0", "--budget", "2", "--out", "run").stdout
    assert "Decided" in out
    whole = load_run(tmp_path / "run")
    kept = (tmp_path / "run" / SAMPLES).read_text().splitlines(keepends=True)[:4]
    (tmp_path / "run" / SAMPLES).write_text("".join(kept))
    bytelab("resume", "run", "--allow-commands")
    resumed = load_run(tmp_path / "run")
    assert not resumed.partial
    assert resumed.plan.trials[: len(whole.plan.trials)] == whole.plan.trials
    assert resumed.manifest["load"]["seconds"] > whole.manifest["load"]["seconds"]


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        (["--rounds", "6", "--budget", "5"], "give only one"),
        (["--budget", "nan"], "not a number of seconds"),
        (["--margin", "1,5"], "not a percentage"),
        (["--accel", "count"], "name its kernel"),
        (["--rounds", "2", "--fail-on-regression"], "could judge nothing: under 6 rounds"),
    ],
)
def test_options_that_cannot_decide_are_refused(tmp_path, bytelab, options, cause):
    assert cause in bytelab("run", stated(tmp_path, [1000, 2000]), *options, status=2).stderr


def test_any_metric_is_judged_shown_and_exported(tmp_path, bytelab):
    file = stated(tmp_path, [1000, 2000], metric="latency_p99_ns", also=["throughput"])
    out = bytelab("run", file, "--rounds", "6", "--fail-on-regression", "--out", "run").stdout
    assert "4.50 µs" in out
    assert "0.500x (0.500 to 0.500) less" in out
    document = export(bytelab)
    figure = {"median": 4500, "low": 4500, "high": 4500, "n": 6, "unit": "ns"}
    assert document["cells"][1]["metrics"]["latency_p99_ns"] == figure
    comparison = document["comparisons"][0]
    assert (comparison["ratio"], comparison["verdict"]) == (pytest.approx(0.5), "slower")
    latency = comparison["metrics"]["latency_p99_ns"]
    assert (latency["ratio"], latency["verdict"]) == (pytest.approx(2), "faster")

    rows = csv.DictReader(io.StringIO(bytelab("export", "run", "--format", "csv").stdout))
    assert {row["metric.latency_p99_ns"] for row in rows} == {"9000", "4500"}
    bencher = json.loads(bytelab("export", "run", "--format", "bencher").stdout)
    assert set(bencher["trial/ns=2000"]) == {"latency_p99_ns", "throughput"}
    benchstat = bytelab("export", "run", "--format", "benchstat").stdout
    assert " 4500 99th-percentile-latency-ns" in benchstat


def test_a_new_metric_takes_one_definition(tmp_path, bytelab, monkeypatch):
    from bytelab_analysis.export import export_run

    bytelab("run", stated(tmp_path, [1000, 2000]), "--rounds", "6", "--out", "run")
    metric = Metric("ns_per_kib", "time a KiB", "ns", "lower", lambda s: s.ns * 1024 / s.bytes)
    monkeypatch.setitem(METRICS, metric.name, metric)
    export_run(load_run(tmp_path / "run"), "json", out := io.StringIO())
    document = json.loads(out.getvalue())
    assert document["cells"][1]["metrics"]["ns_per_kib"]["median"] == 500
    assert document["comparisons"][0]["metrics"]["ns_per_kib"]["verdict"] == "slower"


@pytest.mark.slow
def test_a_busy_machine_is_announced_recorded_and_listed_as_a_difference(tmp_path, bytelab):
    cpu, file = str(min(os.sched_getaffinity(0))), stated(tmp_path, [1000, 2000])
    with subprocess.Popen(["taskset", "-c", cpu, "sh", "-c", "while :; do :; done"]) as spinner:
        try:
            done = bytelab("run", file, "--rounds", "20", "--cpus", cpu, "--out", "busy")
        finally:
            spinner.kill()
    assert done.stderr.index("this machine is busy") < done.stderr.index("round 1")
    assert "The machine was busy" in " ".join(done.stdout.split())

    bytelab("run", file, "--rounds", "6", "--cpus", cpu, "--out", "idle")
    idle = {"seconds": 1, "cpus": 1, "other_cpus": 0.0, "steal": 0.0}
    write_json(tmp_path / "idle" / MANIFEST, load_run(tmp_path / "idle").manifest | {"load": idle})
    lines = bytelab("compare", "idle", "busy").stdout.splitlines()
    assert any(line.startswith("load") and "used 0.0 of 1 CPU" in line for line in lines)


def test_fail_on_regression_passes_neither_stalls_nor_a_skip(tmp_path, bytelab):
    command = """test -e skip && test {n} = 2 && exit 77
        printf '{"ops": 1, "ns": %s}' $((STALL * ({n} == 2 && RANDOM % 3 == 0) + 100)) \\
            >&$BYTELAB_REPORT_FD"""
    file = write_experiment(
        tmp_path, "matrix.n = [1, 2]", command=command, shell=True, timer="self"
    )
    words = ["run", file, "--fail-on-regression", "--out"]
    bytelab(*words, "even", "--rounds=90", env={"STALL": "0"})
    done = bytelab(*words, "stalls", "--rounds=90", env={"STALL": "1000"}, status=1)
    assert "it stalls" in done.stdout
    assert (
        "it stalls" in bytelab("compare", "even", "stalls", "--fail-on-regression", status=1).stdout
    )

    (tmp_path / "skip").touch()
    bytelab(*words, "skips", "--rounds=6", env={"STALL": "0"}, status=2)
    done = bytelab("compare", "even", "skips", "--fail-on-regression", status=3)
    assert "not judged: trial n=2: skipped" in done.stderr
