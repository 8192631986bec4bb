import csv
import io
import json
import shutil
import subprocess

import pytest

from authoring import define
from bytelab.install import lab
from bytelab_analysis.export import export_run
from bytelab_analysis.report import render_report
from report_runs import add_cliffs, add_profiles, ladder
from synthetic import synthetic_run

SKIP = {"status": "skipped", "reason": "no huge pages"}


def exported(run, name):
    export_run(run, name, out := io.StringIO())
    return out.getvalue()


def test_csv_has_one_row_a_sample(tmp_path, bytelab):
    run = ladder(tmp_path / "run", {"lend": SKIP})
    text = bytelab("export", "run", "--format", "csv").stdout
    assert text.startswith("experiment,cell,round,status,bytes,ns,")
    rows = list(csv.DictReader(io.StringIO(text)))
    assert [(r["cell"], r["status"], int(r["ns"])) for r in rows] == [
        (sample.cell, sample.status, sample.ns) for sample in run.samples
    ]


def test_a_spreadsheet_runs_nothing_in_the_csv(tmp_path):
    facts = {"formula": "=1+1", "spaced": "\t@SUM(A1)", "number": -3, "text": 'a,"b"\nc'}
    run = ladder(tmp_path / "run", {"lend": {"gib": 1, "facts": facts}})
    row = next(r for r in csv.DictReader(io.StringIO(exported(run, "csv"))) if r["cell"] == "lend")
    assert [row[f"fact.{key}"] for key in facts] == ["'=1+1", "'\t@SUM(A1)", "-3", 'a,"b"\nc']


def test_json_has_cells_comparisons_claims_and_cliffs(tmp_path):
    found = json.loads(exported(add_cliffs(ladder(tmp_path / "run", noise=0)), "json"))
    assert {"manifest", "cells", "comparisons", "claims", "cliffs"} <= found.keys()
    assert found["cells"][0]["bytes_per_second"]["median"] == 2 << 30
    wanted = {"experiment": "ladder", "ratio": 4, "low": 4, "high": 4, "verdict": "faster"}
    assert {key: found["comparisons"][0][key] for key in wanted} == pytest.approx(wanted)
    wanted = {"operation": "read", "axis": "distance", "first": 1, "last": 31, "slowdown": 27.4}
    assert wanted.items() <= found["cliffs"][0].items()


def test_markdown_is_the_reports(tmp_path):
    run = add_profiles(ladder(tmp_path / "run"))
    render_report([run], tmp_path / "out")
    assert exported(run, "markdown") == (tmp_path / "out/report.md").read_text()


def test_the_real_benchstat_reads_every_cell_and_finds_the_change(tmp_path):
    if not (benchstat := shutil.which("benchstat", path=lab.tool_path())):
        pytest.skip("needs benchstat")
    definitions = define(tmp_path, 'matrix.v = ["a b/c", "x-1", "x-2"]', command="true {v}")
    for name, speed in (("old", 2), ("new", 4)):
        run = synthetic_run(tmp_path / f"{name}-run", definitions, lambda *_, s=speed: s, noise=0)
        (tmp_path / name).write_text(exported(run, "benchstat"))
    done = subprocess.run([benchstat, "old", "new"], cwd=tmp_path, capture_output=True, text=True)
    rows = [line for line in done.stdout.splitlines() if line.startswith("Trial/")]
    assert (len(rows), done.stderr) == (3, "")
    assert all(part in row for row in rows for part in ("2.000Gi", "+100.00%", "n=10"))


def test_bencher_gets_healthy_cells_and_keeps_emulated_ones_apart(tmp_path):
    found = json.loads(exported(ladder(tmp_path / "a", {"lend": SKIP}), "bencher"))
    assert list(found) == ["ladder/write", "ladder/splice", "ladder/solo"]
    metric = found["ladder/write"]["throughput"]
    assert metric["lower_value"] < metric["value"] < metric["upper_value"] < 2.1 * (1 << 30)
    emulated = ladder(tmp_path / "b", targets=["stock"], accel="tcg")
    assert "ladder/write on stock (emulated)" in json.loads(exported(emulated, "bencher"))


def test_folded_stacks_say_whose_they_are_or_why_there_are_none(tmp_path, bytelab):
    run = ladder(tmp_path / "run")
    assert "holds no stacks" in bytelab("export", "run", "--format", "folded", status=2).stderr
    lines = exported(add_profiles(run), "folded").splitlines()
    assert len(lines) == 18
    assert "ladder;write;reader;main;pipe_read_[k];mutex_lock_[k] 300" in lines
