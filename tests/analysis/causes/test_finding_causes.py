"""What is concluded from made-up samples, stacks and tallies, and how it is told."""

import io
import random
from dataclasses import replace

import pytest

from bytelab_analysis.causes.finding import Evidence, find_cause
from bytelab_analysis.causes.model import CAUSES, Cause, FunctionChange, load_causes, write_causes
from bytelab_analysis.causes.names import library_name, short_name
from bytelab_analysis.causes.tallies import Tally
from bytelab_analysis.errors import InputError
from bytelab_analysis.export import export_run
from bytelab_analysis.model import Cell, Plan, Sample, Scale, Scoring
from bytelab_analysis.perf.layout import CellProfile, Origin, Recording
from bytelab_analysis.profiles.load import profile_in
from bytelab_analysis.report.sections.causes import cause_sentences
from bytelab_analysis.results.metrics import METRICS, SPEED
from bytelab_analysis.revisions.gate import GATE, CellOutcome, GateOutcome
from bytelab_analysis.rundir import Run, write_json
from bytelab_analysis.stats import Estimate
from bytelab_analysis.summary import Result, compare

MS = 10**6
CELL = Cell("e", "default", {}, [["program"]], "wall", cwd="/")
WRITE = "entry_SYSCALL_64_[k];__x64_sys_write_[k]"


def timed(target, elapsed, user, kernel=0, peak=1):
    jitter, samples = random.Random(target), []
    for n in range(12):
        ms = MS * jitter.uniform(0.99, 1.01)
        metrics = {"user_ns": user * ms, "system_ns": kernel * ms, "peak_rss_bytes": peak}
        samples.append(Sample("", "e", "default", n, "ok", ns=round(elapsed * ms), metrics=metrics))
    return Result("e", "default", target, "native", False, {}, CELL, samples)


def scored(target, ns):
    cell, point = replace(CELL, timer="score", score=Scoring("go")), {"benchmark": "BenchmarkA/big"}
    sample = Sample("", "e", "a", 0, "ok", ns=ns * 100, ops=100, of=2, scale=Scale("ns", "lower"))
    samples = [replace(sample, round=n) for n in range(12)]
    return Result("e", "a", target, "native", False, point, cell, samples)


@pytest.fixture
def stacks(tmp_path):
    def made(weights, **origins):
        name = f"{len(list(tmp_path.iterdir()))}.folded"
        (tmp_path / name).write_text("".join(f"{stack} {n}\n" for stack, n in weights.items()))
        recording = Recording(0, "p", name, "cpu-clock", sum(weights.values()), origins=origins)
        return Evidence([profile_in(tmp_path, CellProfile("e", "default", ""), recording)])

    return made


def cause(old, new, before=None, after=None, metric=SPEED):
    return find_cause(compare(new, old, "build", metric), before or Evidence(), after or Evidence())


def test_a_function_whose_share_only_shrank_has_not_changed(stacks):
    before, after = stacks({"p;a": 1000, "p;b": 1000}), stacks({"p;a": 500, "p;b": 1500})
    [function] = cause(timed("old", 10, 10), timed("new", 20, 20), before, after).functions
    assert function.name == "b"
    assert (function.before, function.after) == pytest.approx((5 * MS, 15 * MS), rel=0.02)


def test_the_only_function_is_named_when_it_slowed_and_not_when_the_program_slept(stacks):
    sides = stacks({"p;a": 2000}), stacks({"p;a": 2000})
    assert cause(timed("old", 10, 10), timed("new", 13, 13), *sides).functions[0].name == "a"
    slept = cause(timed("old", 10, 10), timed("new", 13, 10), *sides)
    assert (slept.functions, slept.moved, slept.profiled) == ([], ["waiting"], True)


def test_sampling_noise_seldom_names_a_function(stacks):
    def drawn(seed):
        leaves = random.Random(seed).choices(range(40), [1 / n for n in range(1, 41)], k=1500)
        return stacks({f"p;f{leaf}": leaves.count(leaf) for leaf in set(leaves)})

    old, new = timed("old", 10, 10), timed("new", 11, 10)
    assert sum(bool(cause(old, new, drawn(n), drawn(-n)).functions) for n in range(1, 41)) <= 2


def test_time_in_the_kernel_goes_to_the_call_and_its_caller(stacks):
    libc = {"write": Origin("libc.so.6")}
    spread = {f"p;main;flush;write;{WRITE};leaf{n}_[k]": 20 for n in range(50)}
    before, after = stacks({"p;main": 2000}), stacks({"p;main": 1000} | spread, **libc)
    found = cause(timed("old", 10, 10), timed("new", 20, 10, 10), before, after)
    assert [(f.name, f.caller) for f in found.functions] == [("write calls", "flush")]
    assert found.moved == ["kernel"]


def test_a_kernel_that_is_dearer_under_perf_makes_no_user_function_look_cheaper(stacks):
    before, after = stacks({"p;main": 2000}), stacks({"p;main": 400, f"p;main;{WRITE}": 1600})
    found = cause(timed("old", 10, 10), timed("new", 20, 10, 10), before, after)
    assert [function.name for function in found.functions] == ["write calls"]


def test_gos_allocator_counts_as_one_function(stacks):
    spread = {f"p;main.parse;runtime.mallocgc;runtime.f{n}": 20 for n in range(50)}
    before, after = stacks({"p;main.parse": 2000}), stacks({"p;main.parse": 1000} | spread)
    found = cause(timed("old", 10, 10), timed("new", 20, 20), before, after)
    assert [(f.name, f.caller) for f in found.functions] == [("Go's allocator", "main.parse")]


def test_a_gain_alone_is_not_offered_as_the_cause_of_a_loss(stacks):
    before, after = stacks({"p;a": 1000, "p;b": 1000}), stacks({"p;a": 2000})
    assert not cause(timed("old", 10, 10), timed("new", 30, 5), before, after).functions


def test_lost_parallelism_is_told_from_more_work():
    assert cause(timed("old", 10, 20), timed("new", 20, 20)).moved == ["parallelism"]


def test_a_score_is_explained_by_its_own_benchmarks_stacks(stacks):
    rest = {"compile;ssa.rewrite": 9000, "x.test;x.BenchmarkAB;x.other": 5000}
    own = "x.test;example.org/x.BenchmarkA.func1"
    before = stacks({f"{own};x.parse": 500, f"{own};x.emit": 500} | rest)
    after = stacks({f"{own};x.parse": 1500, f"{own};x.emit": 500})
    found = cause(scored("old", 100), scored("new", 200), before, after)
    assert [(f.name, f.before, f.after) for f in found.functions] == [("x.parse", 50, 150)]
    assert (found.per, found.calls, found.notes) == ("operation", None, [])


def test_a_score_whose_shares_stayed_claims_no_more_than_that(stacks):
    sides = stacks({"bench;work": 900, "rustc;llvm": 9000}), stacks({"bench;work": 900})
    found = cause(scored("old", 100), scored("new", 200), *sides)
    assert found.same_shares
    assert [function.name for function in found.functions] == ["work"]
    assert "all the command's benchmarks" in found.notes[0]


def test_more_memory_gets_faults_and_calls_but_no_functions(stacks):
    before = replace(stacks({"p;a": 2000}), tallies=[Tally({"mmap": 5}, True, 100)])
    after = replace(stacks({"p;b": 2000}), tallies=[Tally({"mmap": 90}, True, 9000)])
    old, new = timed("old", 10, 10), timed("new", 10, 10, peak=9)
    found = cause(old, new, before, after, METRICS["peak_rss_bytes"])
    assert (found.functions, found.before) == ([], None)
    assert (found.calls[0].name, found.faults.after) == ("mmap", 9000)


@pytest.mark.parametrize(
    ("before", "after", "expected"),
    [
        ([{"read": 1000}], [{"read": 1030}], []),
        ([{"read": 100}, {"read": 900}], [{"read": 1000}, {"read": 1100}], []),
        ([{"futex": 100}], [{"futex": 250}], []),
        ([{"read": 5}], [{"read": 5, "fsync": 1}], ["fsync"]),
        ([{"read": 5000}], [{"read": 50}], ["read"]),
    ],
)
def test_only_counts_that_stand_out_are_given(before, after, expected):
    sides = (Evidence(tallies=[Tally(c, True, 0) for c in side]) for side in (before, after))
    found = cause(timed("old", 10, 10), timed("new", 20, 20), *sides)
    assert [call.name for call in found.calls] == expected


def test_a_tally_that_was_cut_short_is_only_a_lower_bound():
    whole = Evidence(tallies=[Tally({"write": 10, "read": 500}, True, 0)])
    cut = Evidence(tallies=[Tally({"write": 9000}, False, 0)])
    results = timed("old", 10, 10), timed("new", 20, 20)
    assert [(c.name, c.at_least) for c in cause(*results, whole, cut).calls] == [("write", True)]
    assert cause(*results, cut, cut).calls is None


@pytest.mark.parametrize(
    ("frame", "origin", "advice"),
    [
        ("[tool]", Origin("tool", language="rust"), "CARGO_PROFILE_RELEASE_STRIP"),
        ("[libc.so.6]", Origin("libc.so.6"), "libc6-dbg"),
        ("[perf-12.map]", Origin("perf-12.map"), "--perf-basic-prof"),
        ("_PyEval_EvalFrameDefault", Origin("libpython3.11.so.1.0"), "cProfile"),
    ],
)
def test_missing_names_get_advice_by_language(stacks, frame, origin, advice):
    sides = (stacks({f"p;{frame}": 2000}, **{frame: origin}) for _ in range(2))
    assert advice in cause(timed("old", 10, 10), timed("new", 20, 20), *sides).notes[0]


@pytest.mark.parametrize(
    ("name", "short"),
    [
        ("fmt::v9::buffer<char>::append<std::pair<int, long> >", "fmt::v9::buffer::append"),
        ("std::operator<< <std::char_traits<char> >", "std::operator<<"),
        ("(anonymous namespace)::f(int) const::{lambda(int)#1}::operator()", None),
        ("<alloc::vec::Vec<T,A> as core::ops::drop::Drop>::drop", "alloc::vec::Vec::drop"),
        ("core::fmt::num::<impl core::fmt::Display for u64>::fmt", "core::fmt::num::u64::fmt"),
        ("core::ptr::drop_in_place::<fn() -> u8>", "core::ptr::drop_in_place"),
        ("github.com/a/b/html.(*Renderer).Text", "html.(*Renderer).Text"),
        ("luaV_execute", "luaV_execute"),
    ],
)
def test_names_are_short_enough_to_read(name, short):
    assert short_name(name) == (short or "f::{lambda#1}::operator()")
    assert len(short_name("long::" * 30 + name)) <= 56


def test_libcs_variants_go_by_the_name_that_is_called():
    names = ("__GI___libc_write", "__memmove_avx_unaligned_erms", "cfree")
    assert [*map(library_name, names)] == ["write", "memmove", "free"]


def gate_with_causes(folder, outcomes):
    run = Run(folder, {}, Plan(0, 1, [], [], [], kind="gate"), [])
    ratio = Estimate(0.5, 0.4, 0.6, 9)
    cells = [CellOutcome("e", f"c{n}", "", o, ratio, f"why {n}") for n, o in enumerate(outcomes)]
    write_json(folder / GATE, GateOutcome("a", "b", 0.05, cells, notes=["note"] * 9))
    functions = [FunctionChange("<img>\n@x", "p", 1, 2)]
    one = Cause("e", "", "head", "", "base", 0.5, functions=functions, notes=["Install perf."])
    write_causes(run, [replace(one, cell=cell.cell) for cell in cells[:5]])
    return run


def test_a_slowdown_that_was_only_layout_gets_no_cause(tmp_path):
    [line], _ = cause_sentences(gate_with_causes(tmp_path, ["layout", "slower"]))
    assert line.startswith("Why e c1 got slower: +1.00 ns in ")


def test_a_full_summary_makes_room_for_causes(tmp_path):
    outcomes = ["slower"] * 9 + ["unconfirmed", "passed", "not compared", "layout", "new"] * 9
    export_run(gate_with_causes(tmp_path, outcomes), "summary", out := io.StringIO())
    text = out.getvalue()
    assert len(text.splitlines()) <= 40
    assert "Why e c0 got slower" in text
    assert text.count("Install perf.") == 1
    assert "<img>" not in text.replace("\\<img\\>", "")


def test_a_damaged_file_is_named(tmp_path):
    run = gate_with_causes(tmp_path, ["slower"])
    (tmp_path / CAUSES).write_text('{"causes": [1]}')
    with pytest.raises(InputError, match=r"causes\.json: damaged"):
        load_causes(run)
