import json
import platform
import re
import subprocess

import pytest
from hypothesis import given
from hypothesis import strategies as st

from bytelab.execute.processes.failures import NoResult
from bytelab.experiments import catalogue
from bytelab.run.session import open_session
from pipelines import last_record, refusing, shell, without_huge_pages
from turn_taking import take_turns

WRITERS = [
    "pipe-write",
    "pipe-write --via vmsplice",
    "pipe-write --via vmsplice --layout halves --gift",
    "pipe-write --via vmsplice --layout separate --busy",
    "pipe-write --via vmsplice --staged --pipe-size 16K",
    "pipe-write-rs",
    "pipe-write-rs --via vmsplice",
    "pipe-write-rs --via vmsplice --layout separate --offset 16 --pipe-size 16K --busy",
    "pipe-write-rs --busy",
    "pipe-write.py",
    "pipe-write.py --via vmsplice",
    "pipe-write.py --via vmsplice --layout separate --offset 16 --pipe-size 16K --busy",
    "pipe-write.py --busy",
]
SUFFIXES = ["", "-rs", ".py"]


@pytest.mark.parametrize("family", ["pipe-*", "fizzbuzz*"])
def test_every_cell_passes_its_check_or_is_skipped(family):
    passed, problems = 0, []
    with open_session() as session:
        for cell, _ in (cell for d in catalogue.resolve([family]) for cell in d.cells):
            try:
                session.executor.ready(cell)
                passed += bool(cell.check)
            except NoResult as problem:
                problems += [f"{cell.name}: {problem}"] * (problem.status != "skipped")
    assert not problems
    assert passed >= 10


@given(st.sampled_from(WRITERS), st.integers(1, 300_000))
def test_every_writer_repeats_its_buffer(writer, size):
    expected = (bytes(i % 251 for i in range(size)) * 3)[: 2 * size + 1]
    assert shell(f"{writer} --buffer {size} | head -c {len(expected)}").stdout == expected


@pytest.mark.parametrize("via", ["read", "splice", "read --staged", "splice --staged", "vmsplice"])
@pytest.mark.parametrize("wrong", [0, 250, 5000, 69_999])
def test_the_reader_s_check_notices_one_wrong_byte(via, wrong):
    data = bytearray(i % 5000 % 251 for i in range(70_000))
    reader = f"cat | pipe-read --via {via} --expect pattern --period 5000"
    assert last_record(shell(reader, input=data))["bytes"] == len(data)
    data[wrong] ^= 1
    assert last_record(shell(f"{reader} --tally", input=data))["facts"]["wrong_bytes"] == 1
    assert f"byte {wrong} of".encode() in shell(reader, input=data, status=1).stderr


@pytest.mark.parametrize("suffix", SUFFIXES[1:])
@pytest.mark.parametrize("via", ["read", "splice", "vmsplice", "read --busy", "splice --busy"])
def test_the_rust_and_python_readers_take_every_byte_and_notice_a_wrong_one(suffix, via):
    data = bytearray(i % 5000 % 251 for i in range(70_000))
    reader = f"cat | pipe-read{suffix} --via {via} --buffer 3001 --expect pattern --period 5000"
    assert last_record(shell(reader, input=data))["bytes"] == len(data)
    data[-1] ^= 1
    assert b"wrong bytes" in shell(reader, input=data, status=1).stderr


@pytest.mark.parametrize("suffix", SUFFIXES)
@pytest.mark.parametrize(
    ("stage", "call"),
    [
        ("pipe-write{} --via vmsplice | cat >/dev/null", "vmsplice"),
        ("pipe-read{} --via splice", "splice"),
        ("pipe-read{} --via vmsplice", "vmsplice"),
    ],
)
def test_each_language_makes_the_call_that_it_names_and_skips_if_refused(suffix, stage, call):
    done = shell(f"{refusing(call)} {stage.format(suffix)}", input=b"text", status=77)
    assert b"is refused here" in done.stderr


@pytest.mark.parametrize("suffix", SUFFIXES)
def test_no_language_passes_small_pages_off_as_huge_ones(suffix):
    done = shell(f"pipe-write{suffix} --huge | head -c 1", status=77, preexec_fn=without_huge_pages)
    assert b"huge pages" in done.stderr


@pytest.mark.parametrize("suffix", SUFFIXES)
def test_a_reader_fails_if_its_stream_ends_before_its_limit(suffix):
    done = shell(f"pipe-read{suffix} --bytes 5", input=b"text", status=1)
    assert b"ended early, after 4 bytes" in done.stderr


def test_the_ends_report_what_they_observed():
    done = shell("pipe-write --pipe-size 16K --buffer 4K | pipe-read --offset 0x1010 --bytes 1m")
    record = last_record(done)
    assert record["bytes"] == 1 << 20
    assert (record["facts"]["pipe_size"], record["facts"]["reader_offset"]) == (16384, 16)


@pytest.mark.parametrize("layout", ["one", "halves", "separate"])
def test_a_writer_s_offset_moves_its_buffers_and_not_their_bytes(layout):
    writer = f"pipe-write --via vmsplice --layout {layout} --offset 16 --buffer 2M --bytes 6M"
    done = shell(f"{writer} | pipe-read --expect pattern --period 2M 2>/dev/null")
    assert last_record(done)["facts"]["writer_offset"] == 16


@pytest.mark.parametrize(
    ("via", "stage", "corrupt"),
    [("vmsplice", "pipe-hoard", True), ("vmsplice", "cat", False), ("write", "pipe-hoard", False)],
)
def test_only_lending_into_a_splicing_stage_corrupts_reused_buffers(via, stage, corrupt):
    writer = f"pipe-write --via {via} --rewrite --layout separate --buffer 64K --pipe-size 64K"
    stage = stage.replace("cat", "dd status=none bs=64K")  # newer cats splice
    done = shell(f"{writer} --bytes 1M 2>/dev/null | {stage} | pipe-read --expect pattern --tally")
    assert (last_record(done)["facts"]["wrong_bytes"] > 0) == corrupt


@pytest.mark.parametrize("options", ["", "--busy", "--wide", "--wide --pipe-size 1M"])
def test_tee_repeats_one_page_however_little_the_reader_takes(options):
    writer = f"pipe-write --via tee {options} --bytes 9000001 2>/dev/null"
    done = shell(f"{writer} | pipe-read --buffer 5000 --expect pattern --period 4K")
    assert last_record(done)["bytes"] == 9_000_001


def test_wide_slots_let_a_pipe_hold_more_than_its_size():
    reader = "(sleep 0.1; pipe-read --buffer 1M --bytes 64M)"
    done = shell(f"pipe-write --via tee --wide --buffer 1M --pipe-size 64K | {reader}")
    assert last_record(done)["facts"]["reader_calls"] < (64 << 20) / (64 << 10) / 2


@pytest.mark.parametrize(
    ("via", "corrupt"), [("write", False), ("fresh", False), ("cow", False), ("reuse", True)]
)
def test_only_plain_reuse_corrupts_a_changing_stream_behind_a_hoarder(via, corrupt):
    writer = f"pipe-rewrite --via {via} --bytes"
    probe = shell(f"{writer} 1 | cat >/dev/null; echo $?")
    if probe.stdout == b"77\n":
        pytest.skip(probe.stderr.decode())
    script = f"{writer} 40M 2>/dev/null | pipe-hoard --aside 24M | pipe-rewrite --verify 2>&1"
    facts = json.loads(shell(script, status=corrupt).stdout.splitlines()[0])["facts"]
    assert (facts["checked_bytes"], facts["wrong_bytes"] > 0) == (40 << 20, corrupt)


@pytest.mark.parametrize(
    "script",
    [
        "pipe-write --rewrite --buffer 5000 | pipe-read --expect pattern --time 60000",
        "pipe-write --via vmsplice --staged --buffer 70000 --time 60000"
        " | pipe-read --expect pattern --period 70000",
        "pipe-write --rewrite --buffer 5000 --time 60000 | pipe-read --expect pattern",
        "pipe-write --rewrite --buffer 5000 | pipe-read-rs --expect pattern --time 60000",
        "pipe-write --rewrite --buffer 5000 | pipe-read.py --expect pattern --time 60000",
        "pipe-solo --buffer 4K --time 60000",
        "pipe-ceiling --time 60000",
    ],
)
def test_one_stage_times_each_turn_and_the_stream_goes_on_unbroken(script):
    records = take_turns(script, 3)
    assert [2e6 <= record["ns"] < 60e9 for record in records if "ns" in record] == [True] * 3


def test_calls_are_counted_for_each_gib_and_spinning_is_declared():
    script = "pipe-write --buffer 4K --time 60000 | pipe-read --busy"
    writer, reader = (record["facts"] for record in take_turns(script, 1))
    assert (writer["writer_calls_per_gib"], "spins" in writer) == (1 << 18, False)
    assert reader["spins"] is True


@pytest.mark.skipif(platform.machine() != "x86_64", reason="it reads x86 instructions")
@pytest.mark.parametrize(
    ("function", "wanted"),
    [
        ("ceiling_fill", {"memset"}),
        ("ceiling_copy", {"memcpy"}),
        ("ceiling_rep_movsb", {"rep movsb"}),
        ("ceiling_vector_copy", {"ymm"}),
    ],
)
def test_the_compiler_kept_the_operation_that_each_ceiling_names(bin_dir, function, wanted):
    command = ["objdump", f"--disassemble={function}", bin_dir / "pipe-ceiling"]
    code = subprocess.check_output(command, text=True)
    assert set(re.findall("memset|memcpy|rep movsb|rep stos|ymm", code)) == wanted


@pytest.mark.parametrize(
    ("command", "message"),
    [
        ("pipe-write --via wrte", "not one of write|vmsplice"),
        ("pipe-write --buffer 1X", "not a size"),
        ("pipe-write --buffer 99999999999999T", "too large"),
        ("pipe-write --pipe-size 100K", "powers of two"),
        ("pipe-write --offset 4K", "below 4096"),
        ("pipe-write >/dev/null", "stdout is not a pipe"),
        ("pipe-write-rs >/dev/null", "not a pipe"),
        ("pipe-write.py --pipe-size 100K", "powers of two"),
        ("pipe-write --wide", "needs --via tee"),
        ("pipe-write --via tee --buffer 5000", "multiple of 4K"),
        ("pipe-read --untimed --time 1", "reads to the end"),
        ("pipe-read --bufer 1", "unknown option"),
        ("pipe-ceiling --size", "needs a value"),
    ],
)
def test_a_wrong_option_exits_2(command, message):
    assert message in shell(command, status=2).stderr.decode()


def test_every_workload_has_help(bin_dir):
    runners_own = re.compile(r".*\.so|bytelab-.*|count-stage|explain-watch")
    files = [path for path in bin_dir.iterdir() if not runners_own.fullmatch(path.name)]
    programs = [path for path in files if path.is_file() and path.stat().st_mode & 0o100]
    assert len(programs) > 10
    for program in programs:
        assert b"usage" in shell(f"{program.name} --help").stdout.lower(), program.name
