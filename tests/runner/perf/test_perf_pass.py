"""The perf pass, with the real perf. Tests that need access which this user lacks are skipped."""

import json
import os
import shutil
import subprocess
import sys
from collections import Counter
from dataclasses import replace
from pathlib import Path

import pytest

from bytelab.execute.executor import Executor
from bytelab.install import lab
from bytelab.perf import hottest
from bytelab.perf.access import probe_perf
from bytelab.perf.profiler import profile_cells
from bytelab.restrictions.refusals import of_perf
from bytelab_analysis.model import Cell, Plan
from bytelab_analysis.perf.script import Frame
from bytelab_analysis.profiles import Profiles
from bytelab_analysis.rundir import Run, load_run

BUSY = "i=0; while [ $i -lt 60000 ]; do i=$((i+1)); done"
COPY = "dd if=/dev/zero of=/dev/null bs=64 count=500000 status=none"
# Its set-up faults in 16,384 small pages, and its timed part none.
SLOW_START = """
#include "clock.h"
#include "timed.h"
#include <stdio.h>
#include <stdlib.h>
#include <sys/mman.h>
#define SPIN for (volatile long i = 0; i < 1000000; i++)
void set_up(void) {
    char *page = mmap(0, 4096, PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    for (int n = 0; n < 16384; n++) { *page = 1; madvise(page, 4096, MADV_DONTNEED); }
}
void timed_work(uint64_t start) { while (now_ns() - start < 400 * NS_PER_MS) SPIN; }
int main(void) {
    set_up();
    uint64_t start = timed_begin();
    timed_work(start);
    uint64_t ns = timed_end() - start;
    dprintf(atoi(getenv("BYTELAB_REPORT_FD")), "{\\"bytes\\":1,\\"ns\\":%lu,\\"start_ns\\":%lu}\\n",
            ns, start);
}
"""


@pytest.fixture(scope="module")
def access():
    if not (found := probe_perf()).recording:
        pytest.skip(found.reason)
    return found


@pytest.fixture
def profiled(tmp_path):
    def run(*stages, search_path=None, **fields):
        cell = replace(Cell("e", "c", {}, list(stages), profile=True), **fields)
        executor = Executor(search_path or lab.search_path(), tmp_path)
        assert list(profile_cells(executor, [cell], "native", tmp_path / "profiles")) == [cell]
        return Profiles(Run(tmp_path, {}, Plan(0, 1, [], [cell], [], profile=True), []))

    return run


@pytest.fixture
def only_taskset(tmp_path):
    (tmp_path / "bin").mkdir()
    (tmp_path / "bin/taskset").symlink_to(shutil.which("taskset"))
    return tmp_path / "bin"


def test_each_end_of_a_pipe_gets_its_own_stacks(access, bytelab, tmp_path):
    mounts = Path("/proc/self/mounts").read_text().count("tracefs")
    bytelab("run", "pipe-ladder", "--where", "name=write-read", "--rounds", "1", "--out", "run")
    profiles = Profiles(load_run(tmp_path / "run"))
    stages = profiles.select("pipe-ladder")
    ends = [("writer", "pipe-write"), ("reader", "pipe-read")]
    # Both spend so little time in user space that a stage may get no sample there.
    why = profiles.why_no_stacks("pipe-ladder", "write-read")
    assert [(p.role, p.program) for p in stages] == [end for end in ends if end[1] not in why]
    if access.kernel_frames:
        writer, reader = stages
        assert writer.stacks.share_under("(anon_)?pipe_write") > 0.5
        assert reader.stacks.share_under("(anon_)?pipe_write") == 0
        assert writer.stacks.categories["copy"] > 0
    counters = profiles.counters("pipe-ladder", "write-read")
    assert counters.timed_part_only
    own = counters.facts["writer_calls"] + counters.facts["reader_calls"]
    assert counters.calls == pytest.approx(own, rel=0.05, abs=10)
    assert (counters.value("instructions") is not None) == access.hardware_counters
    assert Path("/proc/self/mounts").read_text().count("tracefs") == mounts


def test_set_up_is_neither_sampled_nor_counted(access, profiled, tmp_path):
    common, program = lab.source_root() / "workloads/common", tmp_path / "slow start"
    sources = [common / "timed.c", common / "counters.c", common / "fail.c", "-xc", "-"]
    build = ["cc", "-D_GNU_SOURCE", f"-I{common}", "-o", program, *sources]
    subprocess.run(build, input=SLOW_START, text=True, check=True)
    profiles = profiled([str(program)], ["cat"], counters=True)
    profile = profiles.stage("e", "c", 0)
    assert profile.timed_part_only
    assert profile.stacks.share_under("timed_work") > 0.8
    assert profile.stacks.share_under("set_up|madvise|__madvise") == 0
    assert profile.hottest.function == "timed_work"
    assert profile.hottest.text
    assert profiles.counters("e", "c").value("page-faults") < 4096
    assert str(tmp_path) not in "".join(p.read_text() for p in profile.path.parent.iterdir())


def test_a_brief_cell_that_is_slow_to_start_is_sampled_for_longer(access, profiled):
    command = ["sh", "-c", "sleep 1; exec memcpy-rs --size 16K --time @{ms}"]
    assert profiled(command, duration_ms=2).stage("e", "c", 0).samples > 100


def test_a_cell_that_cannot_run_for_longer_keeps_its_thin_profile(access, profiled):
    command = ["sh", "-c", "sleep 1; [ @{ms} = 20 ] && exec memcpy-rs --size 16K --time @{ms}"]
    assert profiled(command, duration_ms=20).stage("e", "c", 0).samples


@pytest.mark.parametrize("timer", ["wall", "hyperfine"])
def test_a_command_timed_from_outside_is_profiled_with_its_children(access, profiled, timer):
    profiles = profiled(["sh", "-c", f"bash -c '{BUSY}'; true"], timer=timer, counters=True)
    [profile] = profiles.all
    assert (profile.role, profile.timed_part_only) == ("", False)
    assert profile.stacks.share_under("bash") > 0.5
    assert profile.stacks.share_under("taskset|hyperfine|python.*|pytest") == 0
    assert profiles.counters("e", "c").value("task-clock") > 0


def test_a_rust_workloads_own_functions_are_named(access, profiled):
    profile = profiled(["memcpy-rs", "--size", "16K", "--time", "300"]).stage("e", "c", 0)
    assert profile.timed_part_only
    assert profile.stacks.share_under("memcpy_rs::(measure|main)") > 0.8


def python_with_a_trampoline():
    has_one = "sysconfig.get_config_var('PY_HAVE_PERF_TRAMPOLINE')"
    ask = f"import sys, sysconfig; {has_one} and print(sys.executable)"
    for version in ("3.12", "3.13", "3.14"):
        command = ["env", f"PYENV_VERSION={version}", f"python{version}", "-c", ask]
        if found := subprocess.run(command, capture_output=True, text=True).stdout.strip():
            return found
    pytest.skip("no Python here has perf's trampoline")


def test_a_pythons_own_functions_are_named_without_their_folder(access, profiled, tmp_path):
    (tmp_path / "busy.py").write_text(
        "import os\n"
        "def copying(data=bytes(1 << 20)):\n    for _ in range(6000): bytearray(data)\n"
        "copying()\n"
        f"print(os.getpid(), file=open({str(tmp_path / 'pids')!r}, 'a'))\n"
    )
    command = ["sh", "-c", f"{python_with_a_trampoline()} {tmp_path}/busy.py; true"]
    [profile] = profiled(command, timer="wall").all
    assert profile.stacks.share_under("py::copying:busy.py") > 0.5
    assert str(tmp_path) not in "".join(p.read_text() for p in profile.path.parent.iterdir())
    pids = (tmp_path / "pids").read_text().split()
    assert not [pid for pid in pids if Path(f"/tmp/perf-{pid}.map").exists()]


def test_a_pipeline_timed_by_pv_is_profiled(access, profiled):
    profiles = profiled(["pipe-write"], ["pv"], timer="pv", bytes=256 << 20)
    why = "" if access.kernel_frames else profiles.why_no_stacks("e", "c")
    assert [p.program for p in profiles.all] == [n for n in ("pipe-write", "pv") if n not in why]


def test_a_failing_command_leaves_its_reason_and_no_stacks(access, profiled):
    profiles = profiled(["sh", "-c", f"{BUSY}; exit 3"], timer="wall")
    assert profiles.all == []
    assert profiles.missing() == {"sh exited with status 3": [("e", "c", "native")]}


def test_cells_that_share_a_recording_keep_their_own_stacks_and_failures(access, tmp_path):
    commands = {"bash": f"bash -c '{BUSY}'", "broken": f"{BUSY}; exit 3", "dd": COPY}
    cells = [
        Cell("e", name, {}, [["sh", "-c", command]], timer="wall", profile=True)
        for name, command in commands.items()
    ]
    cells.insert(1, replace(cells[0], control=True))
    executor = Executor(lab.search_path(), tmp_path)
    assert list(profile_cells(executor, cells, "native", tmp_path / "profiles")) == cells
    profiles = Profiles(Run(tmp_path, {}, Plan(0, 1, [], cells, [], profile=True), []))
    assert profiles.missing() == {"sh exited with status 3": [("e", "broken", "native")]}
    for own, other in (("bash", "dd"), ("dd", "bash")):
        stacks = profiles.stage("e", own, 0).stacks
        assert stacks.share_under(own) > 0.5
        assert stacks.share_under(other) == 0


def test_without_perf_the_reason_is_kept_and_a_resumed_pass_leaves_it(profiled, only_taskset):
    for search_path in (str(only_taskset), None):
        profiles = profiled(["/bin/true"], timer="wall", counters=True, search_path=search_path)
        assert "perf was not found; install" in profiles.why_no_stacks("e", "c")
        assert "perf was not found" in profiles.why_no_counters("e", "c")
    assert not probe_perf(str(only_taskset)).recording


def test_a_refusal_is_reported_with_its_remedy(profiled, only_taskset):
    said = "Error:\nAccess to performance monitoring and observability operations is limited."
    (only_taskset / "perf").write_text(f"#!/bin/sh\necho '{said}' >&2; exit 255\n")
    (only_taskset / "perf").chmod(0o755)
    profiles = profiled(["/bin/true"], timer="wall", counters=True, search_path=str(only_taskset))
    for reason in (profiles.why_no_stacks("e", "c"), profiles.why_no_counters("e", "c")):
        assert str(of_perf()) in reason
    assert probe_perf(str(only_taskset)).remedy == of_perf().remedy


def test_a_user_without_privileges_gets_user_space_stacks_and_is_told(access, bytelab, tmp_path):
    if access.kernel_frames:
        pytest.skip("this user may see into the kernel")
    cell = {"name": "e", "command": f"sh -c '{BUSY}'", "profile": True, "counters": True}
    lines = [f"{key} = {json.dumps(value)}" for key, value in cell.items()]
    (tmp_path / "e.toml").write_text("\n".join(["[[experiment]]", *lines]))
    said = bytelab("run", "e.toml", "--rounds", "1", "--out", "run").stdout
    profiles = Profiles(load_run(tmp_path / "run"))
    [profile] = profiles.all
    assert not profile.kernel_frames
    assert list(tmp_path.glob("run/report/flamegraphs/*.svg"))
    if profile.user_only:  # otherwise only the kernel's symbols are hidden
        assert any("user space only" in warning for warning in profile.warnings)
        assert "For the kernel's stacks" in said
        assert profiles.counters("e", "default").value("context-switches") is None


@pytest.mark.slow
def test_these_tests_pass_without_privileges_too(access, tmp_path):
    """perf goes by capabilities and not by user id: root without them is an ordinary user."""
    if os.getuid() or Path("/proc/sys/kernel/perf_event_paranoid").read_text().strip() != "2":
        pytest.skip("needs root, to give up its privileges, and perf_event_paranoid of 2")
    powerless = ["setpriv", "--bounding-set=-all", "--inh-caps=-all"]
    options = ["-q", "-rs", "-pno:cacheprovider", f"--basetemp={tmp_path / 'inner'}"]
    done = subprocess.run(
        [*powerless, sys.executable, "-m", "pytest", *options, __file__],
        capture_output=True,
        text=True,
    )
    assert done.returncode == 0, done.stdout + done.stderr
    assert "skipped" not in done.stdout


def test_the_hottest_kernel_instruction_is_read_from_the_kernels_text(tmp_path, monkeypatch):
    """An executable stands in for /proc/kcore: both are ELF files, read by address."""
    text = tmp_path / "text"
    source = ".globl hot\nhot: nop\nnop\nret\n"
    build = ["cc", "-static", "-nostdlib", "-ehot", "-o", text]
    subprocess.run([*build, "-xassembler", "-"], input=source, text=True, check=True)
    symbols = subprocess.run(["nm", text], capture_output=True, text=True, check=True).stdout
    start = next(int(line.split()[0], 16) for line in symbols.splitlines() if line.endswith(" hot"))
    offset = 2 if os.uname().machine == "x86_64" else 8
    leaves = Counter(
        {Frame("hot_[k]", "hot", o, start + o, ""): 1 + 2 * bool(o) for o in (0, offset)}
    )

    monkeypatch.setattr(hottest, "_KERNEL_TEXT", str(text))
    found = hottest.hottest_instruction(leaves, 6, os.environ["PATH"])
    assert (found.text[:3], found.share, found.share_of_function) == ("ret", 0.5, 0.75)
    text.unlink()
    assert "cannot be read" in hottest.hottest_instruction(leaves, 6, "").why_no_text
