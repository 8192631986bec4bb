"""The workloads, the keeper, the tracer and perf are right on an AArch64 kernel.

Each class has a machine of its own. test_counters.py has the tests of the PMU's counts.
"""

import json
import os
import re
import shutil
import subprocess

import aarch64
import pytest
from emulation import NOBODY, ROOT

from bytelab_analysis.profiles import Profiles
from bytelab_analysis.rundir import load_run
from bytelab_analysis.summary import Summary

pytestmark = pytest.mark.machines

HERE, PROGRAMS = ROOT / "tests/machines", ROOT / "tests/runner/explain"
# Why a cell may be skipped: it is x86-64's, or this machine lacks Rust, sysbench or gup_test.
EXCUSES = r"x86-64|AVX|-rs\b|jemalloc|pipe-ceiling|sysbench|gup_test|GUP_TEST"
CALLER = '#include <fcntl.h>\nint main() { open("in", O_RDONLY), creat("out", 0600); }'
# Each has its own use of the registers: the first argument, a timeout, a restart, a kept error.
CUT_CALLS = "write_pipe sendfile_tcp recv_reset epoll_timeouts sleep_timeout terminal_timeout"
FAMILIES = ["fizzbuzz*", "fsread", "kernel", "memcpy", "pipe", "transport"]
KINDS = ["frequent-sync", "metadata", "small-io", "user-copy"]
GO = 'package main; import "fmt"; func main() {\nfor i := 0; i < 500; i++ {fmt.Println(i)}\n}'
PLANT = f"""PYTHONPATH={ROOT}/tests/support python3 -c '
from dataclasses import replace
from pathlib import Path
from made_up_machine import MACHINE, plant
plant(Path("/lab/.cache"), replace(MACHINE, cliffs=[], costs=MACHINE.costs | {{"copy": 0.1}}))'
"""


def compiled(machine, name, source, *flags):
    if isinstance(source, str):
        (file := machine.folder / f"{name}.c").write_text(source)
        source = file
    machine.put(aarch64.compile_c(source, machine.folder / name, "-w", "-D_GNU_SOURCE", *flags))


def explained(machine, command):
    result = json.loads(machine.run(f"{PLANT}bytelab explain --json --all {command}").stdout)
    assert not any("stopped at every call" in note for note in result["notes"])
    return {(finding["program"], finding["kind"]): finding for finding in result["findings"]}


def site_of(kind):
    source = (HERE / "habits.c").read_text()
    line = source[: source.index(f"/* {kind} */")].count("\n") + 1
    return f"main at {HERE}/habits.c:{line}"


@pytest.fixture(scope="class")
def machine(request, tmp_path_factory):
    with aarch64.boot(request.cls.hardware, tmp_path_factory.mktemp("aarch64")) as machine:
        yield machine


@pytest.fixture(scope="class")
def findings(machine):
    compiled(machine, "habits", HERE / "habits.c")
    script = [f"ln -s habits {kind}; ./{kind} {kind}" for kind in KINDS]
    if shutil.which("go"):
        (machine.folder / "lines.go").write_text(GO)
        build = ["env", "GOARCH=arm64", "go", "build", "lines.go"]
        subprocess.run(build, cwd=machine.folder, check=True)
        machine.put(machine.folder / "lines")
        script.append("./lines")
    return explained(machine, f"--output lines.txt sh -ec '{'; '.join(script)}'")


@pytest.fixture(scope="class")
def blocking(machine):
    compiled(machine, "blocking", PROGRAMS / "blocking.c", "-pthread", "-DPAUSE_US=8000")


class TestTheLab:
    hardware = aarch64.hardware()

    @pytest.mark.parametrize("kind", KINDS)
    def test_explain_finds_a_habit_at_its_line(self, findings, kind):
        assert findings[kind, kind]["call_site"] == site_of(kind)

    @pytest.mark.skipif(not shutil.which("go"), reason="needs Go")
    def test_explain_finds_the_line_in_a_go_program(self, findings):
        assert findings["lines", "small-io"]["call_site"].endswith("lines.go:2")

    def test_prove_confirms_a_fix(self, machine):
        compiled(machine, "waits", PROGRAMS / "waits.c")
        proof = explained(machine, "--prove ./waits split_request bad")["waits", "nagle"]["proof"]
        assert (proof["outcome"], proof["change"]) == ("confirmed", "TCP_NODELAY")

    def test_doctor_names_the_cpu_and_its_hypervisor_and_offers_no_guests(self, machine):
        text = machine.run("bytelab doctor", status=None).stdout
        assert text.startswith("Arm Neoverse-N1, Linux")
        assert re.search(r"^hypervisor +! +qemu", text, re.MULTILINE)
        assert re.search(r"^microVMs +! .*needs an x86-64 host", text, re.MULTILINE)
        assert re.search(r"^ptrace +ok", text, re.MULTILINE)

    def test_a_kernel_variant_is_refused_before_anything_is_built(self, machine):
        done = machine.run("bytelab run pipe-solo --kernel stock --out guest", status=2)
        assert done.stderr.count("\n") == 1
        assert "--kernel needs an x86-64 host" in done.stderr

    def test_the_keeper_sees_files_and_libraries(self, machine):
        compiled(machine, "caller", CALLER)
        commands = "./caller 'LD_PRELOAD=libabsent.so ./caller 2>&-'"
        machine.run(f"touch in; bytelab measure --rounds 6 --out calls {commands}")
        run = load_run(machine.fetch("calls"))
        summary = Summary(run)
        seen = summary.results[0].footprint
        paths = (seen.executed, seen.mapped, seen.read, seen.written)
        executed, mapped, read, written = ({os.path.basename(p) for p in each} for each in paths)
        assert "caller" in executed
        assert mapped >= {"ld-linux-aarch64.so.1", "libc.so.6"}
        assert ("in" in read, written, seen.unseen, seen.serial) == (True, {"out"}, "", True)
        assert "not-loaded" in [doubt.name for doubt in summary.comparisons[0].doubts]

    def test_a_profile_has_the_kernels_frames_and_perf_stat_its_counts(self, machine):
        machine.run("bytelab run pipe-ladder --where name=write-read --rounds 1 --out pipe")
        profiles = Profiles(load_run(machine.fetch("pipe")))
        writer = profiles.select("pipe-ladder")[0]
        assert writer.stacks.share_under("pipe_write") > 0.2
        assert writer.stacks.categories["copy"] > 0
        counters = profiles.counters("pipe-ladder", "write-read")
        own = counters.facts["writer_calls"] + counters.facts["reader_calls"]
        assert counters.calls == pytest.approx(own, rel=0.05, abs=10)
        assert counters.value("cycles") > 0

    @pytest.mark.parametrize("family", FAMILIES)
    def test_a_cell_passes_its_check_and_gives_a_record_or_says_why_not(self, machine, family):
        lines = machine.run(f"python3 {HERE}/each_workload.py '{family}'").stdout.splitlines()
        cells = [json.loads(line) for line in lines]
        unmeasured = [cell for cell in cells if not (cell["status"] == "ok" and cell["ns"] > 0)]
        assert len(cells) - len(unmeasured) >= 5
        excused = [c for c in cells if c["status"] == "skipped" and re.search(EXCUSES, c["reason"])]
        assert unmeasured == excused


@pytest.mark.usefixtures("blocking")
class TestTracing:
    """The guest's clock follows its instructions, or a busy host would drown it in signals.

    Its CPU signs return addresses.
    """

    hardware = aarch64.hardware(icount=True, cpus=1, cpu="max,sve=off,sme=off")

    @pytest.mark.parametrize("call", [*CUT_CALLS.split(), "read_devices"])
    def test_the_tracer_leaves_a_call_to_be_cut_by_a_heeded_signal_alone(self, machine, call):
        steps = f"./blocking {call}:winch:watched {call}:ignored:free {call}:handled:free"
        traced = machine.run(f"$BYTELAB_BIN/explain-watch 3 sample {steps} 3>/dev/null").stdout
        assert traced == machine.run(steps).stdout
        assert traced.count("peer 0") == 3

    def test_a_call_site_is_found_through_signed_return_addresses(self, machine):
        compiled(machine, "habits", HERE / "habits.c", "-mbranch-protection=standard")
        found = explained(machine, "./habits metadata")
        assert found["habits", "metadata"]["call_site"] == site_of("metadata")

    def test_the_keeper_does_so_too_and_tallies_calls_by_name(self, machine):
        calls, noises = ("recv_timeout", "read_pipe"), ("child", "handled")
        steps = " ".join(f"{call}:{noise}:watched" for call in calls for noise in noises)
        kept = machine.run(f"python3 {HERE}/under_keeper.py ./blocking {steps}")
        outputs, tally = json.loads(kept.stdout)
        assert outputs == 2 * [machine.run(f"./blocking {steps}").stdout]
        assert (tally["execve"], tally["pipe2"]) == (1, 2)

    @pytest.mark.parametrize("calls", [0, 3000])
    def test_a_set_user_id_program_keeps_its_privilege(self, machine, calls):
        source = 'main() { for (int i = 0; i < CALLS; i++) getppid(); execl("id", "id", "-u", 0); }'
        compiled(machine, "late", source, f"-DCALLS={calls}")
        machine.run("install -m 4755 /usr/bin/id .")
        traced = "$BYTELAB_BIN/explain-watch 3 sample ./late 3>/dev/null"
        assert machine.run(traced, user=NOBODY).stdout == "0\n"
