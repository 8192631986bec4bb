"""The parsers of perf's text, on recorded files and on generated ones."""

import contextlib
import io
from collections import Counter

import pytest
from hypothesis import given
from hypothesis import strategies as st

from bytelab_analysis.perf import folded
from bytelab_analysis.perf.layout import Counters, Recording
from bytelab_analysis.perf.script import ScriptReader
from bytelab_analysis.perf.stat import parse_stat
from bytelab_analysis.perf.tool import complaint
from bytelab_analysis.profiles import Stacks


def read(text, reader=None):
    return list((reader or ScriptReader()).samples(io.StringIO(text)))


@pytest.mark.parametrize("name", ["go-stacks", "single-event"])
def test_recorded_scripts_fold_as_inferno_folds_them(samples, name):
    ours = Counter()
    for sample in read((samples / f"perf-script/inferno-{name}.txt").read_text()):
        ours[tuple(sample.folded())] += sample.period
    lines = (samples / f"perf-script/inferno-{name}.expected.folded").read_text().splitlines()
    assert ours == Stacks.from_folded(lines).weights


@pytest.mark.parametrize(
    ("header", "comm", "period", "event"),
    [
        ("Web Content 2 41/42 [003] 7.500000: 9 cycles:P: ", "Web Content 2", 9, "cycles:P"),
        ("              dd  41  7.500000000:  9 cpu_core/cycles/: ", "dd", 9, "cpu_core/cycles/"),
        ("cc1 41 [000] 7.5: sched:sched_switch: prev_pid=4 ==> x", "cc1", 1, "sched:sched_switch"),
        ("a 41 7.5: 9 cpu/event=0x3c,umask=1/u:", "a", 9, "cpu/event=0x3c,umask=1/u"),
        ("old 41 cycles: ", "old", 1, "cycles"),
        ("bare 41 7.5: ", "bare", 1, ""),
        ("eventless 41 7.5:  9 ", "eventless", 9, ""),
    ],
)
def test_a_header_is_read_whichever_fields_it_has(header, comm, period, event):
    [sample] = read(f"# a comment\n{header}\n\t 10 f+0x1 (/bin/a)")
    assert (sample.comm, sample.pid, sample.period, sample.event) == (comm, 41, period, event)
    assert [frame.name for frame in sample.frames] == ["f"]


@pytest.mark.parametrize(
    ("line", "name"),
    [
        ("ffffffff81000010 vfs_read+0x87 ([kernel.kallsyms])", "vfs_read_[k]"),
        ("ffff800008012345 ext4_read+0x4 (/lib/modules/6.1/ext4.ko.xz)", "ext4_read_[k]"),
        (
            "7f00 A::f(int, void (*)(int))+0x4 (/opt/a (1)/b.so (deleted))",
            "A::f(int, void (*)(int))",
        ),
        ("7f00 Ljava/io/File;::list (/tmp/perf-1.map)", "Ljava/io/File:::list"),
        ("7f00 [unknown] (/home/ada/lib/libz.so.1)", "[libz.so.1]"),
        ("5858585858585858 [unknown] ([unknown])", "[unknown]"),
        ("ffffffffffffffff [unknown] ([unknown])", "[unknown]"),
    ],
)
def test_a_frame_is_named_without_offset_or_path(line, name):
    [sample] = read(f"a 1 1.0: 1 cycles:\n\t{line}\n  file.c:12\n")
    assert sample.folded() == ["a", name]


def test_losses_forks_and_execs_are_noted_and_are_no_samples():
    reader = ScriptReader()
    text = (
        "sh 5/5 1.0: PERF_RECORD_FORK(6:6):(5:5)\n"
        "sh 5/5 1.1: PERF_RECORD_FORK(5:7):(5:5)\n"
        "dd 6/6 1.2: PERF_RECORD_COMM exec: dd:6/6\n"
        "dd 6/6 1.3: PERF_RECORD_LOST lost 12\n"
        "Warning:\n"
    )
    assert read(text, reader) == []
    assert (reader.parents, reader.execs, reader.lost, reader.ignored) == ({6: 5}, {6: 1}, 12, 1)


symbols = st.from_regex(r"[a-z_<][a-z0-9_:<>, ]{0,12}[a-z>]", fullmatch=True)
stacks = st.lists(st.tuples(st.lists(symbols, min_size=1, max_size=4), st.integers(1, 1 << 40)))


@given(stacks, st.sampled_from(["\n", "\n\n"]))
def test_stacks_survive_being_printed_parsed_and_folded(made, gap):
    expected, blocks, folder = Counter(), [], folded.Folder()
    for frames, period in made:
        expected[("app_1", *frames)] += period
        lines = [f"\t{n:16x} {name}+0x{n:x} (/bin/app)" for n, name in enumerate(frames[::-1])]
        blocks.append("\n".join([f"app 1 7 [000] 1.000001: {period} cycles: ", *lines]))
    for sample in read(gap.join(blocks)):
        folder.add(sample.folded(), sample.period)
    assert Stacks.from_folded(folder.lines()).weights == expected


@given(st.lists(st.sampled_from([*"\n\t ;:()[]/#.+0f1\0é", "1.5: ", "a 1 ", "0x"])).map("".join))
def test_any_text_gives_clean_stacks_or_a_value_error(text):
    for sample in read(f"a 1 1.0: 1 cycles:\n\t1 {text}"):
        assert all(name and name.isprintable() and ";" not in name for name in sample.folded())
    assert all(count.value is None or count.value >= 0 for count in parse_stat(text))
    with contextlib.suppress(ValueError):
        assert all(weight > 0 for weight in Stacks.from_folded(text.split("\n")).weights.values())


def test_too_many_different_stacks_are_refused(monkeypatch):
    monkeypatch.setattr(folded, "MAX_STACKS", 2)
    folder = folded.Folder()
    for name in "abab":
        folder.add([name], 1)
    with pytest.raises(ValueError, match="limit of 2 different stacks"):
        folder.add(["c"], 1)


def first_interval(path):
    """These files were made with -I and commas."""
    rows = [line.strip().split(",") for line in path.read_text().splitlines()[2:]]
    return Counters(parse_stat("\n".join(";".join(r[1:]) for r in rows if r[0] == rows[0][0])))


def test_multiplexed_counters_say_how_long_they_ran(samples):
    counters = first_interval(samples / "perf-stat/lkp-interval-5.13.csv")
    assert counters.value("cycles") == 7983519073
    assert counters.counts[0].running == pytest.approx(0.1668)


def test_counts_of_two_kinds_of_core_are_told_apart(samples):
    counters = first_interval(samples / "perf-stat/lkp-hybrid-interval-6.17.csv")
    by_pmu = {c.pmu: c.value for c in counters.counts if c.event == "instructions"}
    assert by_pmu == {"cpu_atom": 244499732, "cpu_core": 21005840710}


def test_a_program_that_ran_on_two_kinds_of_core_gets_what_both_really_counted():
    """750 instructions in three quarters of the time and 100 in the rest, both scaled up."""
    text = "400;;cpu_atom/instructions/u;25;25.00;;\n1000;;cpu_core/instructions/u;75;75.00;;"
    assert Counters(parse_stat(text)).value("instructions") == 850


@pytest.mark.parametrize(
    ("event", "user_only"),
    [
        *[(e, True) for e in ("cpu-clock:u", "cycles:uH", "cycles:Pu", "cpu_core/cycles/u")],
        *[(e, True) for e in ("cpu_atom/cycles/Pu", "cpu_core/cycles:u/", "cpu_core/cycles/:u")],
        *[
            (e, False)
            for e in ("cycles", "cycles:uk", "cpu_core/cycles/", "sched:sched_wakeup", "")
        ],
    ],
)
def test_every_spelling_of_a_user_only_event_is_recognised(event, user_only):
    assert Recording(0, "p", "f", event, 1).user_only == user_only


@pytest.mark.parametrize(
    "before",
    [
        "Error:\n",
        "Error:\nFailure to open event 'cpu-clock:u' on PMU 'software' which will be removed.\n",
        "WARNING: Kernel address maps are restricted,\ncheck kptr_restrict.\n\nError:\n",
    ],
)
def test_the_cause_of_a_refusal_is_found_wherever_perf_puts_it(before):
    cause = "Access to performance monitoring and observability operations is limited"
    after = ".\nConsider adjusting it.\nError:\nFailure to open any events for recording.\n"
    assert complaint(f"{before}{cause}{after}".encode()) == cause


def test_a_missing_count_is_not_zero():
    text = """# started on Thu Jan  1 00:00:00 2026

1.50;msec;task-clock:u;1500000;100.00;0.9;CPUs utilized
0;;context-switches:u;1500000;100.00;0.000;/sec
0;;page-faults:u;1500000;100.00;0.000;/sec
<not counted>;;cpu_atom/instructions/u;0;0.00;;
800;;cpu_core/instructions:u/;1500000;100.00;;
<not supported>;;L1-dcache-prefetches:u;0;100.00;;
7;;cpu/event=0x3c,umask=1/;1500000;100.00;;
"""
    counters = Counters(parse_stat(text), facts={"a_calls": 3, "b_calls": 5})
    assert counters.value("task-clock") == 1_500_000
    assert counters.value("page-faults") == 0
    assert counters.value("context-switches") is None
    assert counters.value("L1-dcache-prefetches") is None
    assert counters.value("instructions") == 800
    assert counters.value("cpu/event=0x3c,umask=1/") == 7
    assert counters.calls == 8


def test_io_urings_workers_share_one_root_whatever_their_ids():
    lines = [f"iou-wrk-{tid} {tid} 1.0: 1 cycles: 1 work (/a)" for tid in (17, 4711)]
    assert [s.folded() for s in ScriptReader().samples(lines)] == [["iou-wrk", "work"]] * 2
