import importlib.util
import json
import mmap
import os
import resource
import shutil
import subprocess
import sys
from dataclasses import replace
from pathlib import Path

import pytest

from bytelab.experiments import catalogue
from bytelab.run.session import open_session
from bytelab_analysis.model import Trial

SIZE = (3 << 20) + 17
WHOLE = ["fsread-c", "fsread-rs", "fsread-jemalloc", "fsread-opendal", "fsread.py"]
WHOLE += ["fsread.py --via opendal", "fsread.py --page-offset 16"]
LOOPS = ["", "--chunk 1000", "--offsets 1,4095", "--buffer fresh", "--source tmpfs"]
LOOPS += ["--via mmap", "--via mmap-populate"]
READERS = WHOLE + [f"fsread-loop {options}" for options in LOOPS]


@pytest.fixture
def run(bin_dir):
    """Runs a workload, and skips the test if it is optional and absent or cannot run here."""

    def run_workload(command, *words, status=0, may_skip=True, **options):
        name, *first = command.split()
        if name in ("fsread-jemalloc", "fsread-opendal") and not (bin_dir / name).exists():
            pytest.skip(f"{name} is not built")
        python = [sys.executable] if name.endswith(".py") else []
        argv = [*python, bin_dir / name, *first, *map(str, words)]
        done = subprocess.run(argv, capture_output=True, text=True, timeout=60, **options)
        if may_skip and done.returncode == 77 != status:
            pytest.skip(done.stderr)
        assert done.returncode == status, done.stderr
        return done.stderr

    return run_workload


@pytest.fixture
def file(run, tmp_path):
    path = tmp_path / "é, a file"
    run("fsread-make", "--file", path, "--bytes", SIZE)
    return path


def records(text):
    return [json.loads(line) for line in text.splitlines()]


def test_the_file_holds_the_pattern_and_an_existing_one_is_never_changed(run, file):
    assert "another size" in run("fsread-make", "--file", file, "--bytes", 5, status=2)
    assert file.read_bytes() == (bytes(range(251)) * (SIZE // 251 + 1))[:SIZE]


@pytest.mark.parametrize("reader", READERS)
def test_each_reader_checks_every_byte_up_to_the_last(run, file, reader):
    run(reader, "--file", file, "--verify")
    with file.open("r+b") as stream:
        stream.seek(SIZE - 1)
        stream.write(b"\xff")
    assert "wrong bytes" in run(reader, "--file", file, "--verify", status=1)


@pytest.mark.parametrize("reader", ["fsread-c", "fsread-rs", "fsread-jemalloc", "fsread-loop"])
def test_a_missing_file_is_named(run, reader):
    assert "absent" in run(reader, "--file", "absent", status=1)
    assert "--file" in run(reader, status=2)


@pytest.mark.parametrize("reader", ["fsread-c", "fsread-rs"])
def test_an_offset_moves_the_buffer_by_that_much(run, file, reader):
    plain, moved = (
        records(run(reader, "--file", file, "--verify", "--offset", offset))[0]["facts"]
        for offset in (0, "0x20")
    )
    assert moved["buffer_offset"] - plain["buffer_offset"] == 32


@pytest.mark.parametrize("reader", ["fsread-rs", "fsread.py", "fsread-jemalloc"])
@pytest.mark.parametrize("offset", [0, 16, 4095])
def test_a_page_offset_holds_whatever_the_allocator_returned(run, file, reader, offset):
    [record] = records(run(reader, "--file", file, "--verify", "--page-offset", offset))
    assert record["facts"]["buffer_offset"] == offset


def test_jemalloc_puts_the_buffer_on_a_cache_line(run, file):
    [record] = records(run("fsread-jemalloc", "--file", file, "--verify"))
    assert record["facts"]["buffer_offset"] % 64 == 0


def test_a_sweep_reads_the_whole_file_at_each_offset_in_a_seeded_order(run, file):
    command = "fsread-loop --offsets 0..7 --time 0 --seed 5"
    first, second = (records(run(command, "--file", file)) for _ in range(2))
    order = [record["point"]["offset"] for record in first]
    assert order == [record["facts"]["buffer_offset"] for record in second]
    assert order != sorted(order) == list(range(8))
    assert {record["bytes"] for record in first} == {SIZE}


@pytest.mark.parametrize(
    ("options", "faulting"),
    [("", False), ("--buffer fresh", True), ("--buffer fresh --via faults", True)],
)
def test_only_a_fresh_buffer_has_page_faults_on_the_clock(run, file, options, faulting):
    [record] = records(run(f"fsread-loop --time 20 {options}", "--file", file))
    pages = SIZE // os.sysconf("SC_PAGE_SIZE")
    assert (record["facts"]["faults_a_pass"] >= pages) == faulting


def test_a_fresh_buffer_gets_huge_pages_again_in_every_pass(run, file):
    command = "fsread-loop --buffer fresh --pages huge --time 0"
    run(command, "--file", file)
    again = records(run(command, "--file", file, "--offsets", "0..3", may_skip=False))
    assert max(record["facts"]["faults_a_pass"] for record in again) < 50


def test_a_cold_pass_reads_from_the_disk_and_a_cached_one_does_not(run, file):
    def blocks_read(source):
        before = resource.getrusage(resource.RUSAGE_CHILDREN).ru_inblock
        run("fsread-loop --time 0", "--file", file, "--source", source)
        return resource.getrusage(resource.RUSAGE_CHILDREN).ru_inblock - before

    if not Path("/proc/self/io").exists():
        pytest.skip("this kernel does not account for I/O")
    assert blocks_read("cold") * 512 >= SIZE > blocks_read("page-cache") * 512


@pytest.mark.parametrize("source", ["cold", "page-cache"])
def test_a_file_in_memory_is_never_passed_off_as_one_on_disk(run, file, source):
    with open(os.memfd_create("file"), "wb") as memory:
        memory.write(file.read_bytes())
        path, fds = f"/proc/self/fd/{memory.fileno()}", [memory.fileno()]
        said = run("fsread-loop", "--file", path, "--source", source, status=77, pass_fds=fds)
    assert "on a disk" in said


def test_pages_that_cannot_be_evicted_are_not_called_cold(run, file):
    run("fsread-loop --source cold --time 0", "--file", file)
    with file.open("rb") as stream, mmap.mmap(stream.fileno(), 0, prot=mmap.PROT_READ) as held:
        assert held[1] == 1
        assert "evicted" in run("fsread-loop --source cold", "--file", file, status=77)


@pytest.mark.parametrize("options", ["--via mmap --pages huge", "--via faults", "--offsets 4096"])
def test_options_that_would_mislabel_a_result_are_refused(run, file, options):
    assert "--" in run(f"fsread-loop {options}", "--file", file, status=2)


def test_the_kernel_sees_the_call_and_the_buffer_that_the_reader_reports(run, file, bin_dir):
    def tracing_mounts():
        return [line for line in Path("/proc/mounts").read_text().splitlines() if "tracefs" in line]

    before = tracing_mounts()
    reader = [bin_dir / "fsread-c", "--file", file, "--offset", 7, "--verify"]
    own, traced = records(run("fsread-trace --", *reader))
    assert (traced["bytes"], traced["ops"]) == (SIZE, 1)
    assert traced["facts"]["buffer_offset"] == own["facts"]["buffer_offset"]
    assert tracing_mounts() == before


@pytest.mark.parametrize(
    ("command", "message"),
    [
        ("false", "exited with status 1"),
        ("true", "made no read()"),
        ("dd if=/dev/zero of=/dev/null count=9000 status=none", "too many reads"),
    ],
)
def test_a_trace_that_is_incomplete_or_empty_fails(run, command, message):
    assert message in run(f"fsread-trace -- {command}", status=1)


@pytest.mark.skipif(os.getuid() != 0 or not shutil.which("setpriv"), reason="needs root to drop")
def test_tracing_without_privileges_is_skipped_with_the_remedy(bin_dir):
    drop = ["setpriv", "--reuid=65534", "--regid=65534", "--clear-groups"]
    done = subprocess.run(
        [*drop, "./fsread-trace", "--", "true"], cwd=bin_dir, capture_output=True, text=True
    )
    assert done.returncode == 77
    assert "as root" in done.stderr or "CONFIG_FTRACE_SYSCALLS" in done.stderr


def test_every_cell_runs_or_is_skipped_with_a_remedy(bin_dir):
    cells = [cell for definition in catalogue.resolve(["fsread"]) for cell, _ in definition.cells]
    with open_session() as session:
        samples = [
            sample
            for cell in cells
            for sample in session.executor.run(
                replace(cell, bytes=min(cell.bytes, 2 << 20), duration_ms=1), Trial("1", cell.id, 0)
            )
        ]
    assert not [
        s for s in samples if s.status != "ok" and not (s.status == "skipped" and ";" in s.reason)
    ]
    whole = {s.cell: s for s in samples if s.experiment == "fsread-languages"}
    assert all("buffer_offset" in whole[name].facts for name in ("c", "c-offset", "rust", "python"))
    built = (bin_dir / "fsread-opendal").exists()
    assert ("make workloads-full" in whole["rust-opendal"].reason) != built
    assert ("pip install" in whole["python-opendal"].reason) != bool(
        importlib.util.find_spec("opendal")
    )
