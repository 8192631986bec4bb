"""Each harness's reader, on output in the forms that the harness prints."""

import contextlib
import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from bytelab_analysis.harnesses import pattern
from bytelab_analysis.harnesses.amounts import amounts_of, middle
from bytelab_analysis.harnesses.reading import BYTE_RATE, OPERATION_RATE, TIME, Reading
from bytelab_analysis.harnesses.scores import HARNESSES, read_scores
from bytelab_analysis.importing.scores import find_scores, score_samples
from bytelab_analysis.model import Scoring
from bytelab_analysis.results.metrics import metric_of_score

MIB = 1 << 20
GO = """goos: linux
pkg: example.org/a
BenchmarkSum-8   \t1000000000\t         0.2513 ns/op
BenchmarkSum-8   \t1000000000\t         0.2611 ns/op
BenchmarkCopy/size-64-8 \t  500\t 1200 ns/op\t  53.33 MB/s\t 3.500 hits/op\t 48 B/op\t 2 allocs/op
BenchmarkLoud-8   \tloading 3 files
Benchmarking is fun
retried 5 times in 3 s
done     100\t     9000 ns/op
--- BENCH: BenchmarkLoud-8
    a_test.go:9: hello
PASS
ok  \texample.org/a\t3.1s
pkg: example.org/b
BenchmarkSum
BenchmarkSum-8   \t  100\t 7 ns/op
"""
CRITERION = """Gnuplot not found, using plotters backend
Benchmarking fib 20: Analyzing
fib 20                  time:   [26.029 us 26.251 us 26.505 us]
                        change: [-1.2% +0.1% +1.3%] (p = 0.85 > 0.05)
a group/with a very long name/1024
                        time:   [998.10 ps 1.0012 ns 1.0100 ns]
                        thrpt:  [1.0 GiB/s 1.1 GiB/s 1.2 GiB/s]
                 change:
                        time:   [-2.0% -1.0% +0.5%] (p = 0.30 > 0.05)
test tests::adds ... ignored
test tests::sum  ... bench:       1,234.56 ns/iter (+/- 12.30) = 829 MB/s
test slow ...
Warning: Unable to complete 100 samples in 5.0s.
bench:     1672496 ns/iter (+/- 10166)
"""
GOOGLE = """Load Average: 0.50, 0.40, 0.30
---------------------------------------------------------------
Benchmark                     Time             CPU   Iterations
---------------------------------------------------------------
BM_Copy<int, 2>/8          10.5 ns         10.4 ns     66000000 bytes_per_second=1.5Gi/s
BM_Copy<int, 2>/8          11.5 ns         11.4 ns     66000000 bytes_per_second=1.5Gi/s
BM_Copy<int, 2>/8_mean     11.0 ns         10.9 ns            2
BM_Copy<int, 2>/8_stddev  0.707 ns        0.707 ns            2
BM_Copy<int, 2>/8_cv       6.43 %          6.49 %             2
BM_Sort_mean               2.30 ms         2.30 ms            3
BM_Sort_median             2.10 ms         2.10 ms            3
BM_Sort_stddev            0.400 ms        0.400 ms            3
BM_Sort_BigO               0.63 N          0.51 N
BM_rolling_mean             300 us          299 us         2000
"""
GOOGLE_JSON = json.dumps(
    {
        "context": {},
        "benchmarks": [
            {"name": "a", "real_time": 1.5, "time_unit": "us"},
            {"name": "a_mean", "aggregate_name": "mean", "real_time": 9, "time_unit": "us"},
            {"name": "b_mean", "aggregate_name": "mean", "real_time": 3, "time_unit": "ns"},
            {"name": "b_median", "aggregate_name": "median", "real_time": 2, "time_unit": "ns"},
            {"name": "b_BigO", "aggregate_name": "BigO", "real_coefficient": 2},
        ],
    }
)
PYTEST = """--------------- benchmark 'small ones': 2 tests ---------------
Name (time in ns)      Min            Median        Outliers  OPS (Mops/s)   Rounds
---------------------------------------------------------------
test_x[a 1]      50.0000 (1.0)     51.5500 (1.0)       12;30  19.0 (1.0)       1000
test_y        1,100.0000 (22.0) 1,269.7000 (>1000.0)     1;3   0.7 (0.04)        10
---------------------------------------------------------------

--------------- benchmark: 1 tests ---------------
Name (time in ms)      Min     Mean  Rounds
---------------------------------------------------------------
test_z              1.0000   1.2500       5

Legend:
  Outliers: 1 Standard Deviation from Mean
"""
PYTEST_JSON = "..{not json}" + json.dumps(
    {
        "benchmarks": [
            {"name": "test_x", "fullname": f"{file}::test_x", "stats": {"median": seconds}}
            for file, seconds in (("a.py", 2.09e-6), ("b.py", 1))
        ]
    }
)
PYPERF = """.....
WARNING: the benchmark result may be unstable
sort a list: Mean +- std dev: 2.09 us +- 0.02 us
### nbody ###
Mean +- std dev: 1.10 sec +- 0.01 sec
"""
PYPERF_JSON = json.dumps(
    {
        "metadata": {"name": "only", "unit": "second"},
        "benchmarks": [{"runs": [{"warmups": [[1, 9]]}, {"values": [1e-6, 2e-6]}]}],
    }
)
STRESS_NG = """stress-ng: metrc: [7] stressor bogo ops real time  usr time  sys time   bogo ops/s
stress-ng: metrc: [7] cpu          385      1.00      0.50      0.00       384.40    770.00  49.9  5
stress-ng: info:  [7] io-uring    1000      2.00      0.50      0.50       500.00   1000.00
stress-ng: metrc: [7] switch           4170.41 nanosecs per context switch (pipe method)
"""
WILL_IT_SCALE = """testcase:Separate file open/close
warmup
min:1 max:1 total:2
measurement
min:400 max:500 total:900
average:905
tasks,processes,processes_idle,threads,threads_idle,linear
0,0,100,0,100,0
2,700,50.10,600,50.20,800
"""
PERF_BENCH = """# Running 'sched/pipe' benchmark:
# Executed 1000 pipe operations between two processes
     Total time: 0.014 [sec]
      14.703000 usecs/op
          68013 ops/sec
# Running sched/messaging benchmark...
     Total time: 0.041 [sec]
# Running 'mem/memcpy' benchmark:
# function 'default' (Default memcpy() provided by glibc)
       2.500000 GB/sec
# Running 'futex/hash' benchmark:
[thread  0] futexes: 0x1 ... 0x2 [ 1065 ops/sec ]
Averaged 1065472 operations/sec (+- 1.87%), total secs = 1
# Running 'futex/wake' benchmark:
[Run 1]: Wokeup 2 of 2 threads in 0.9000 ms
Wokeup 2 of 2 threads in 0.0645 ms (+-16.74%)
"""
SYSBENCH = "".join(
    f"Running the test with following options:\n{report}\n"
    for report in (
        "  operation: read\n100.00 MiB transferred (3000.50 MiB/sec)",
        "  operation: write\n100.00 MiB transferred (2000.00 MiB/sec)",
        "    events per second:  2159.38\n    total number of events: 2160",
        "    read, MiB/s:   0.00\n    written, MiB/s:   12.50",
        "    transactions:   100  (9.95 per sec.)",
        "    total time:   2.0000s\n    total number of events: 10",
    )
)
FIO = """a: (groupid=0, jobs=1): err= 0: pid=1: Thu Jan  1
  read: IOPS=14.7k, BW=57.5MiB/s (60.3MB/s)(528KiB/9msec)
   bw (  KiB/s): min=1, max=2, per=100.00%, avg=1.00
a: (groupid=0, jobs=1): err= 0: pid=2: Thu Jan  1
  read: IOPS=14.5k, BW=42.5MiB/s (44.6MB/s)(464KiB/8msec)
old: (groupid=1, jobs=1): err= 0: pid=3: Thu Jan  1
  write: io=361984KB, bw=68118KB/s, iops=133, runt=  5314msec
Run status group 0 (all jobs):
   READ: bw=100MiB/s (105MB/s), io=992KiB (1016kB), run=8-9msec
"""
FIO_JSON = "note: both iodepth >= 1 and synchronous I/O engine are selected\n" + json.dumps(
    {
        "fio version": "fio-3.33",
        "jobs": [
            {
                "jobname": "a",
                "read": {"io_bytes": 1, "bw": 1, "bw_bytes": 1500, "iops": 3},
                "write": {"io_bytes": 0, "bw": 0},
            }
        ],
    }
)
GO_FIGURES = {
    "example.org/a/BenchmarkSum": [0.2513, 0.2611],
    "BenchmarkCopy/size-64": [1200],
    "BenchmarkLoud": [9000],
    "example.org/b/BenchmarkSum": [7],
}
GO_JSON = "\n".join(
    json.dumps({"Action": "output", "Output": GO[at : at + 50]}) for at in range(0, len(GO), 50)
)
CASES = [
    ("go", GO, GO_FIGURES),
    (
        "criterion",
        CRITERION,
        {
            "fib 20": [26251],
            "a group/with a very long name/1024": [1.0012],
            "tests::sum": [1234.56],
            "slow": [1672496],
        },
    ),
    (
        "google-benchmark",
        GOOGLE,
        {"BM_Copy<int, 2>/8": [10.5, 11.5], "BM_Sort": [2.1e6], "BM_rolling_mean": [3e5]},
    ),
    ("google-benchmark", GOOGLE_JSON, {"a": [1500], "b": [2]}),
    ("pytest-benchmark", PYTEST, {"test_x[a 1]": [51.55], "test_y": [1269.7], "test_z": [1.25e6]}),
    ("pytest-benchmark", PYTEST_JSON, {"a.py/test_x": [2090], "b.py/test_x": [1e9]}),
    ("pyperf", PYPERF, {"sort a list": [2090], "nbody": [1.1e9]}),
    ("pyperf", PYPERF_JSON, {"only": [1000, 2000]}),
    ("stress-ng", STRESS_NG, {"cpu": [384.4], "io-uring": [500]}),
    (
        "will-it-scale",
        WILL_IT_SCALE,
        {"Separate file open/close": [905], "processes/2": [700], "threads/2": [600]},
    ),
    (
        "perf-bench",
        PERF_BENCH,
        {
            "sched/pipe": [14703],
            "sched/messaging": [41e6],
            "mem/memcpy/default": [2560 * MIB],
            "futex/hash": [1065472],
            "futex/wake": [64500],
        },
    ),
    (
        "sysbench",
        SYSBENCH,
        {
            "read/memory": [3000.5 * MIB],
            "write/memory": [2000 * MIB],
            "cpu": [2159.38],
            "fileio/write": [12.5 * MIB],
            "transactions": [9.95],
            "events": [5],
        },
    ),
    ("fio", FIO, {"a/read": [100 * MIB], "old/write": [68118 * 1024]}),
    ("fio", FIO_JSON, {"a/read": [1500]}),
]
each_case = pytest.mark.parametrize(
    ("harness", "text", "expected"), CASES, ids=[case[0] for case in CASES]
)


def figures(text, scoring):
    scoring = Scoring(scoring) if isinstance(scoring, str) else scoring
    return {name: [r.value for r in own] for name, own in read_scores(text, scoring).items()}


@each_case
def test_the_figures_are_those_printed_and_no_other_reader_claims_them(harness, text, expected):
    assert figures(text, harness) == expected
    assert list(find_scores(text, str)) == [harness]


@each_case
def test_colours_line_ends_and_noise_change_nothing(harness, text, expected):
    coloured = "".join(f"\x1b[1;32m{line}\x1b[0m\r\n" for line in text.splitlines())
    noise = 'Compiling 3 of 4 {"step": 3}\r\x1b[2Kdone in 5 s\n'
    assert figures(noise + coloured + noise, harness) == expected


def test_every_harness_has_a_case():
    assert {case[0] for case in CASES} == HARNESSES.keys()


def operations(text, harness):
    return {name: own[0].operations for name, own in read_scores(text, Scoring(harness)).items()}


@given(st.lists(st.integers(1, 10**12), min_size=7, max_size=12))
def test_will_it_scale_did_the_operations_of_every_second_with_its_warm_up(totals):
    seconds = [f"min:1 max:{total} total:{total}" for total in totals]
    text = "\n".join(["testcase:a", "warmup", *seconds[:6], "measurement", *seconds[6:], ""])
    assert operations(f"{text}average:{totals[-1]}\n", "will-it-scale") == {"a": sum(totals)}
    # Without its last line it was ended at some point of a second that it never reported.
    assert operations(text, "will-it-scale") == {"a": 0}


@given(st.integers(1, 4096), st.integers(1, 10**9), st.integers(1, 600))
def test_perf_benchs_rate_for_each_thread_gives_its_operations(threads, rate, seconds):
    text = (
        "# Running 'epoll/wait' benchmark:\n"
        f"Run summary [PID 7]: {threads} threads monitoring on 64 file-descriptors for 8 secs.\n"
        f"Averaged {rate} operations/sec (+- 0.99%), total secs = {seconds}\n"
    )
    assert operations(text, "perf-bench") == {"epoll/wait": threads * rate * seconds}


def test_perf_bench_has_no_operations_where_its_output_does_not_tell():
    told = {name: done for name, done in operations(PERF_BENCH, "perf-bench").items() if done}
    assert told == {"sched/pipe": 1000}


def test_go_test_json_is_read_as_its_text():
    assert figures(GO_JSON, "go") == GO_FIGURES


def test_what_go_prints_beside_a_time_becomes_metrics():
    [copy] = read_scores(GO, Scoring("go"))["BenchmarkCopy/size-64"]
    assert copy.metrics == {
        "bytes_per_second": 53.33e6,
        "hits/op": 3.5,
        "alloc_bytes_per_op": 48,
        "allocs_per_op": 2,
    }


@pytest.mark.parametrize("names", [["A", "A-2", "A-4"], ["A/size-16", "A/size-32"]])
def test_endings_that_differ_stay_in_gos_names(names):
    text = "".join(f"Benchmark{name} \t 10\t 5 ns/op\n" for name in names)
    assert list(figures(text, "go")) == [f"Benchmark{name}" for name in names]


@pytest.mark.parametrize(
    ("harness", "text", "said"),
    [
        ("criterion", "test a ... bench: 0 ns/iter (+/- 0)", "more digits"),
        ("google-benchmark", "Benchmark Time CPU Iterations\na ERROR OCCURRED: 'no disk'", "disk"),
        ("fio", "a: (groupid=0, jobs=1): err= 5 (file:io_u.c): pid=1", "error 5"),
        ("pytest-benchmark", "Name (time in s) Median\ntest_a 1.0\ntest_a 9.0", "name=long"),
    ],
)
def test_a_benchmark_without_a_usable_figure_says_why(harness, text, said):
    [readings] = read_scores(text, Scoring(harness)).values()
    assert said in middle(readings).problem


@pytest.mark.parametrize(
    ("unit", "better", "value", "scale"),
    [
        ("ms", None, 1234.5e6, ("ns", "lower", True)),
        ("MB/s", None, 1234.5e6, ("B/s", "higher", True)),
        ("MiB/sec", None, 1234.5 * MIB, ("B/s", "higher", True)),
        ("req/s", None, 1234.5, ("req/s", "higher", True)),
        ("ms", "higher", 1234.5, ("ms", "higher", False)),
        ("errors/s", "lower", 1234.5, ("errors/s", "lower", False)),
        ("points", "lower", 1234.5, ("points", "lower", False)),
    ],
)
def test_a_patterns_unit_and_direction_decide_its_terms(unit, better, value, scale):
    scoring = pattern.scoring(r"^(?P<benchmark>\w+): ([\d,.]+)", unit, better)
    [found] = read_scores("noise\nfoo: 1,234.5.\n", scoring)["foo"]
    assert found.value == value
    assert (found.scale.unit, found.scale.better, found.scale.is_speed) == scale


def test_a_decimal_comma_is_refused_and_not_misread():
    with pytest.raises(ValueError, match="matched '1,5'"):
        read_scores("took 1,5 s", pattern.scoring(r"took (\S+)", "s", None))


@given(st.floats(1e-3, 1e15), st.sampled_from([TIME, BYTE_RATE, OPERATION_RATE]))
def test_a_sample_keeps_a_figures_digits(value, scale):
    value = float(f"{value:.6g}")
    [sample] = score_samples("e", "b", [Reading("b", value, scale)])
    assert metric_of_score(scale).read(sample) == pytest.approx(value, rel=1e-11)
    assert max(sample.ns, sample.ops, sample.bytes) < 1 << 63
    assert sample.ns >= 10**6


@given(
    st.dictionaries(
        st.from_regex(r"Benchmark[A-Z_][\w/=#,.\[\]]{0,20}", fullmatch=True),
        st.lists(st.decimals("0.0001", "99999999", places=4), min_size=1, max_size=3),
        min_size=1,
    ),
    st.sampled_from(["", "-2", "-128"]),
    st.sampled_from(["", "a log line\n", "x.go:1: 3 of 4\nmore "]),
)
def test_any_go_benchmarks_are_read_back(benchmarks, procs, log):
    text = "".join(
        f"{name}{procs}  \t{log}    1000\t {time} ns/op\t 0 B/op\n"
        for name, times in benchmarks.items()
        for time in times
    )
    assert figures(text, "go") == {name: [*map(float, own)] for name, own in benchmarks.items()}


@each_case
@given(data=st.data())
def test_damaged_output_gives_usable_figures_or_a_value_error(harness, text, expected, data):
    start = data.draw(st.integers(0, len(text)))
    end = start + data.draw(st.integers(0, 12))
    odd = st.sampled_from(["", "-", "0", "9" * 30, "e99", "NaN", "null", "[]", "\n", '"', "٣"])
    damaged = text[:start] + data.draw(odd | st.text(max_size=4)) + text[end:]
    with contextlib.suppress(ValueError):
        for name, readings in read_scores(damaged, Scoring(harness)).items():
            assert name.isprintable()
            if not (reading := middle(readings)).problem:
                assert 0 < amounts_of(reading).ns < 1 << 63
