"""Scores from the real harnesses. Each trial's output is kept, to hold the figures against."""

import json
import os
import re
import shlex
import shutil
import sys
from importlib.util import find_spec

import pytest

from bytelab_analysis.harnesses.scores import plain
from bytelab_analysis.results.metrics import metric_of_score
from bytelab_analysis.rundir import load_run
from scratch import run

pytestmark = pytest.mark.slow

GO = """package bench

import ("fmt"; "testing")

var kept []byte

func BenchmarkMake(b *testing.B) {
    for _, size := range []int{64, 4096} {
        b.Run(fmt.Sprint("size-", size), func(b *testing.B) {
            b.SetBytes(int64(size))
            for i := 0; i < b.N; i++ { kept = make([]byte, size) }
        })
    }
}

func BenchmarkLoud(b *testing.B) {
    fmt.Println("running", b.N, "times")
    for i := 0; i < b.N; i++ {}
    b.ReportMetric(7, "hits/op")
}
"""
CARGO = """[package]
name = "bench"
version = "0.0.0"
edition = "2021"

[dependencies]
criterion = { version = "=0.4.0", default-features = false }

[profile.dev]
debug = false

[workspace]
"""
RUST = """use criterion::{black_box, criterion_group, criterion_main, Criterion};

fn benches(c: &mut Criterion) {
    for name in ["sum", "a name that is too long to share its line"] {
        c.bench_function(name, |b| b.iter(|| (0..black_box(100u64)).sum::<u64>()));
    }
}

criterion_group!(group, benches);
criterion_main!(group);
"""
PYTHON = """import pytest

@pytest.mark.parametrize("text", ["a b"])
def test_split(benchmark, text):
    benchmark(text.split)

@pytest.mark.benchmark(group="sums")
def test_sum(benchmark):
    benchmark(sum, range(10_000))
"""


def need(program):
    if not shutil.which(program):
        pytest.skip(f"{program} is not installed")


@pytest.fixture
def scores(bytelab, tmp_path):
    """Measures a command. Returns its last trial's samples and figures, and what that printed."""

    def measure(harness, command):
        out = tmp_path / f"run-{len(list(tmp_path.glob('run-*')))}"
        command = f"{command} 2>&1 | tee printed"
        bytelab("measure", "--score", harness, command, "--rounds", 1, "--out", out)
        samples = load_run(out).samples
        last = {s.params["benchmark"]: s for s in samples if s.trial == samples[-1].trial}
        figures = {name: metric_of_score(s.scale).read(s) for name, s in last.items()}
        return last, figures, plain((tmp_path / "printed").read_text())

    return measure


def test_go(scores, tmp_path):
    need("go")
    (tmp_path / "go.mod").write_text("module bench\n")
    (tmp_path / "a_test.go").write_text(GO)
    run("go", "test", "-vet=off", "-c", "-o", "bench", cwd=tmp_path)
    samples, figures, printed = scores("go", "./bench -test.{bench=.,benchtime=1ms,benchmem}")
    assert list(figures) == ["BenchmarkMake/size-64", "BenchmarkMake/size-4096", "BenchmarkLoud"]
    assert list(figures.values()) == [float(ns) for ns in re.findall(r"(\S+) ns/op", printed)]
    assert samples["BenchmarkMake/size-4096"].metrics["allocs_per_op"] == 1
    assert samples["BenchmarkLoud"].metrics["hits/op"] == 7


def test_criterion(scores, tmp_path):
    need("cargo")
    (tmp_path / "src").mkdir()
    (tmp_path / "Cargo.toml").write_text(CARGO)
    (tmp_path / "src/main.rs").write_text(RUST)
    run("cargo", "build", cwd=tmp_path, env=os.environ | {"CARGO_TARGET_DIR": "target"})
    command = (
        "CRITERION_HOME=saved target/debug/bench --bench --color always --warm-up-time 0.01 "
        "--measurement-time 0.02 --sample-size 10 --nresamples 1001"
    )
    _, figures, printed = scores("criterion", command)
    assert list(figures) == ["sum", "a name that is too long to share its line"]
    middles = re.findall(r"time: +\[\S+ \S+ (\S+) (\S)s", printed)
    expected = [float(number) * {"n": 1, "µ": 1e3, "m": 1e6}[unit] for number, unit in middles]
    assert list(figures.values()) == pytest.approx(expected)
    _, bencher, printed = scores("criterion", f"{command} --output-format bencher")
    assert list(bencher) == list(figures)
    times = re.findall(r"(\S+) ns/iter", printed.replace(",", ""))
    assert list(bencher.values()) == [*map(float, times)]


def test_pytest_benchmark(scores, bytelab, tmp_path):
    if not find_spec("pytest_benchmark"):
        pytest.skip("pytest-benchmark is not installed")
    (tmp_path / "test_bench.py").write_text(PYTHON)
    command = (
        f"env -u PYTEST_XDIST_WORKER PYTEST_DISABLE_PLUGIN_AUTOLOAD=1 {shlex.quote(sys.executable)}"
        " -m pytest -p pytest_benchmark.plugin test_bench.py --color=yes"
        " --benchmark-max-time=0.002 --benchmark-json=saved.json"
    )
    _, figures, _ = scores("pytest-benchmark", command)
    saved = json.loads((tmp_path / "saved.json").read_text())["benchmarks"]
    expected = {each["name"]: each["stats"]["median"] * 1e9 for each in saved}
    assert figures == pytest.approx(expected, rel=1e-3)
    assert "test_split[a b]" in bytelab("import", "saved.json").stdout


def test_stress_ng(scores):
    need("stress-ng")
    command = "stress-ng --switch 1 --switch-ops 2000 --null 1 --null-ops 2000 --metrics-brief"
    samples, figures, printed = scores("stress-ng", command)
    rows = re.findall(r"\] (switch|null) +(\d+) +\S+ +\S+ +\S+ +([\d.]+) ", printed)
    assert len(rows) == 2
    assert figures == pytest.approx({name: float(rate) for name, _, rate in rows})
    assert [s.facts["operations"] for s in samples.values()] == [int(row[1]) for row in rows]
