"""`import`, `compare` and `history` on the files of benchmark harnesses."""

import json
import re
import statistics

import pytest

from bytelab_analysis.importing import import_files
from bytelab_analysis.rundir import load_run
from bytelab_analysis.summary import Summary


def imported(folder, *files):
    import_files(files, folder / "run", {}, "", str)
    return Summary(load_run(folder / "run"))


def medians(summary):
    return {r.name: r.estimate(summary.metric(r)).median for r in summary.results}


def go_file(path, encoding="utf-8", count=8, **times):
    lines = [
        f"Benchmark{name}-4 \t 100\t {ns * (1 + n / 1000):.3f} ns/op\r\n"
        for name, ns in times.items()
        for n in range(count)
    ]
    path.write_bytes("".join(lines).encode(encoding))
    return path


def test_the_public_samples_give_their_own_figures(samples, tmp_path):
    def data(name):
        return json.loads((samples / "harness" / name).read_text())

    def by_name(pairs):
        pairs = list(pairs)
        return {name: statistics.median(v for n, v in pairs if n == name) for name, _ in pairs}

    expected = {
        "criterion-bencher.txt": {
            "Create Realm": 329,
            "Symbols (Execution)": 3268,
            "For loop (Execution)": 12314,
            "Fibonacci (Execution)": 1672496,
        },
        "stress-ng.txt": {"context": 4485.82},
        "sysbench-memory.txt": {"memory": (3811.29 + 5343.59) / 2 * 2**20},
        "pytest-benchmark.json": {
            each["name"]: each["stats"]["median"] * 1e9
            for each in data("pytest-benchmark.json")["benchmarks"]
        },
        "fio.json": {
            f"{job['jobname']}/{way}": job[way]["bw"] * 1024
            for job in data("fio.json")["jobs"]
            for way in ("read", "write")
            if job[way]["bw"]
        },
    }
    for file in sorted((samples / "harness").iterdir()):
        if file.name.startswith("go-"):
            lines = re.findall(r"(?m)^(Benchmark\S+)-\d+\s+\d+\s+(\S+) ns/op", file.read_text())
            expected[file.name] = by_name((name, float(ns)) for name, ns in lines)
        elif file.name.startswith("gbench"):
            rows = data(file.name)["benchmarks"]
            expected[file.name] = by_name((row["name"], row["real_time"]) for row in rows)
        elif file.name.startswith("pyperf"):
            expected[file.name] = by_name(
                (each["metadata"]["name"], value * 1e9)
                for each in data(file.name)["benchmarks"]
                for run in each["runs"]
                for value in run.get("values", [])
            )
        summary = imported(tmp_path / file.name, file)
        assert medians(summary) == pytest.approx(expected[file.name], rel=1e-11), file.name
        assert not summary.comparisons


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_one_figure_keeps_its_digits_and_gets_no_interval(tmp_path, encoding):
    [result] = imported(tmp_path, go_file(tmp_path / "a.txt", encoding, 1, A=0.251)).results
    assert (result.name, result.time.median, result.time.low) == ("BenchmarkA", 0.251, None)


def test_a_log_may_hold_several_formats_after_a_long_build(tmp_path):
    log = go_file(tmp_path / "ci.log", A=5)
    noise = "Compiling one more crate\n" * 20_000
    log.write_text(noise + log.read_text() + "test b ... bench: 70 ns/iter (+/- 1)\n")
    assert list(imported(tmp_path, log).experiments) == ["import-go", "import-criterion"]


def test_compare_takes_files_and_names_what_only_one_has(bytelab, tmp_path):
    old = go_file(tmp_path / "old.txt", A=100, B=100, Gone=1)
    new = go_file(tmp_path / "new.txt", A=100, B=150, New=1)
    said = bytelab("compare", old, new, "--fail-on-regression", status=1).stdout
    assert re.search(r"BenchmarkB .* 0.667x .* slower", said)
    assert "1 slower, 1 same" in said
    assert re.search(r"A only: .*BenchmarkGone", said)
    assert re.search(r"B only: .*BenchmarkNew", said)


def test_single_figures_cannot_fail_a_comparison(bytelab, tmp_path):
    old, new = (go_file(tmp_path / f"{ns}.txt", count=1, A=ns) for ns in (100, 101))
    assert "no interval" in bytelab("compare", old, new).stdout


def test_history_takes_files_in_the_order_given(bytelab, tmp_path):
    files = [
        go_file(tmp_path / f"night-{n}.txt", count=1, A=(100 if n < 10 else 150) + n % 2)
        for n in range(5, 15)
    ]
    [change] = json.loads(bytelab("history", *files, "--json").stdout)["changes"]
    assert (change["run"], change["cell"]) == ("night-10.txt", "BenchmarkA")
    assert change["ratio"] == pytest.approx(2 / 3, rel=0.02)
