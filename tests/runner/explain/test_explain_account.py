"""Where the time went, the kinds that are judged by it, their call sites, and --prove."""

import json
import os
import re
import shutil
import subprocess
import sys
from dataclasses import replace
from pathlib import Path

import pytest

from bytelab.explain.accounting.account import Accounts
from bytelab.explain.detectors.registry import make_detectors
from bytelab.install import lab
from made_up_machine import MACHINE, plant

SOURCE = Path(__file__).parent / "waits.c"
# Costs of the usual order, since these findings are weighed against the time that really passed.
USUAL = replace(
    MACHINE,
    costs=dict.fromkeys(MACHINE.costs, 500.0) | {"copy": 0.1, "fault": 1000.0},
    pipes={4096: 2.0, 65536: 0.5, 1 << 20: 0.2},
    cliffs=[],
)
# The kind, the function that makes the call, and a word on the line of that call.
HABITS = {
    "by_fsync": ("frequent-sync", "store", "sync_call("),
    "by_fdatasync": ("frequent-sync", "store", "sync_call("),
    "by_o_sync": ("frequent-sync", "store", "write("),
    "by_o_dsync": ("frequent-sync", "store", "write("),
    "by_msync": ("frequent-sync", "by_msync", "msync("),
    "by_usleep": ("sleeping", "by_usleep", "usleep("),
    "by_poll": ("sleeping", "by_poll", "poll("),
    "by_select": ("sleeping", "by_select", "select("),
    "split_request": ("nagle", "split_request", "sendmsg("),
    "few_long_naps": ("sleeping", "few_long_naps", "usleep("),
    "many_again": ("metadata", "many_again", "access("),
    "seek_in_place": ("metadata", "seek_in_place", "lseek("),
    "whole_file_again": ("reread", "whole_file_again", "preadv("),
    "stat_again": ("metadata", "stat_again", "stat("),
    "move_to_front": ("user-copy", "move_to_front", "memmove("),
    "line_by_line": ("small-io", "line_by_line", "printf("),
}
LINE_BY_LINE = {
    "Rust": ("lines.rs", "rustc -g", 'fn main() {\nfor i in 0..20000 { println!("{i}"); }\n}'),
    "Go": (
        "lines.go",
        "go build",
        'package main; import "fmt"; func main() {\nfor i := 0; i < 20000; i++ {fmt.Println(i)}\n}',
    ),
}
BUSY = "i=0; while [ $i -lt 100000 ]; do i=$((i + 1)); done"


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("waits")
    flags = ["-O1", "-D_GNU_SOURCE", "-Wall", "-Wextra", "-Werror"]
    subprocess.run(["cc", *flags, "-g", "-o", folder / "waits", SOURCE], check=True)
    return folder


def explain(folder, *words, as_json=True, **options):
    env, _ = plant(folder / "cache", USUAL)
    argv = [sys.executable, "-m", "bytelab", "explain", *["--json"] * as_json, "--output", "out"]
    if "input" not in options:
        options["stdin"] = subprocess.DEVNULL
    done = subprocess.run(
        [*argv, *words], cwd=folder, env=os.environ | env, capture_output=True, text=True, **options
    )
    assert done.returncode == 0, done.stderr
    return json.loads(done.stdout) if as_json else done.stdout


@pytest.fixture(scope="module")
def habits(folder):
    """A program's name is cut to 15 bytes, so the twin's mark goes first."""
    lines = []
    for habit in HABITS:
        for twin in ("bad", "good"):
            (folder / f"{twin[0]}{habit}").symlink_to("waits")
            lines.append(f"./{twin[0]}{habit} {habit} {twin}")
    # --all, since a sync costs next to nothing where the tests' folder is in memory.
    return explain(folder, "--all", "sh", "-ec", "\n".join(lines))


def findings_of(result, program):
    return [finding for finding in result["findings"] if finding["program"] == program[:15]]


@pytest.mark.slow
@pytest.mark.parametrize("habit", HABITS)
def test_the_first_finding_names_the_cause_and_the_line_and_the_twin_lacks_it(habits, habit):
    kind, function, call = HABITS[habit]
    first = findings_of(habits, f"b{habit}")[0]
    assert first["kind"] == kind
    line = re.fullmatch(rf"{function} at .*/waits\.c:(\d+)", first["call_site"])[1]
    assert call in SOURCE.read_text().splitlines()[int(line) - 1]
    assert "In C: " in first["fix"]
    twins = [f for f in findings_of(habits, f"g{habit}") if f["kind"] == kind]
    assert all(4 * f["estimated_loss_ns"] < first["estimated_loss_ns"] for f in twins)
    assert kind == "small-io" or not twins


@pytest.mark.slow
def test_each_account_adds_up_and_naps_are_waits_for_a_timer(habits):
    for process in habits["processes"]:
        parts = process["user_ns"] + process["kernel_ns"] + sum(process["waiting"].values())
        assert parts == process["wall_ns"]
        assert sum(process["kernel"].values()) == process["kernel_ns"]
    [napper] = [process for process in habits["processes"] if process["program"] == "bby_usleep"]
    assert 0.2e9 < napper["waiting"]["timer"] < 0.8e9  # 20 naps of 20 ms


def test_most_calls_are_counted_without_being_watched(folder):
    result = explain(folder, "dd", "if=/dev/zero", "of=/dev/null", "bs=64", "count=300000")
    assert result["calls"] == pytest.approx(600_000, rel=0.01)
    assert result["bytes_written"] == pytest.approx(64 * 300_000, rel=0.01)
    assert result["watched_calls"] < 60_000
    assert result["findings"][0]["kind"] == "small-io"
    assert "bs=128K" in result["findings"][0]["fix"]


def test_stalls_are_found_after_a_start_with_many_calls(folder):
    assert explain(folder, "./waits", "late_request", "bad")["findings"][0]["kind"] == "nagle"


def test_naps_between_bursts_of_calls_are_waits_for_a_timer(folder):
    result = explain(folder, "./waits", "bursts", "bad")
    waiting = result["processes"][0]["waiting"]
    assert waiting["timer"] > waiting.get("events", 0)
    assert result["findings"][0]["kind"] == "sleeping"


def test_a_splice_from_a_cached_file_waits_for_its_pipe(folder):
    result = explain(folder, "sh", "-c", "./waits splice_cached good | (sleep 1; cat)")
    [waiting] = [p["waiting"] for p in result["processes"] if p["program"] == "waits"]
    assert waiting["pipe"] > waiting.get("storage", 0)


def test_an_event_loop_that_waits_for_its_input_is_not_napping(folder):
    findings = explain(folder, "--all", "./waits", "event_loop", "good")["findings"]
    assert not [finding for finding in findings if "naps" in finding["evidence"]]


def test_a_script_rereads_a_file_though_each_of_its_programs_reads_it_once(folder):
    (folder / "table").write_bytes(bytes(1 << 20))

    def rereads(times):
        findings = explain(folder, "--all", "sh", "-c", "wc -l table;" * times)["findings"]
        return [finding["program"] for finding in findings if finding["kind"] == "reread"]

    assert (rereads(2), rereads(6)) == ([], ["wc"])


def test_sampling_never_cuts_a_call_short(folder):
    result = explain(folder, "./waits", "whole_calls", "good")
    assert result["exit_status"] == 0
    assert result["bytes_read"] >= 2 * 600 << 20


@pytest.mark.parametrize("place", range(3))
def test_the_bottleneck_is_the_stage_that_the_others_wait_for(folder, place):
    stages = ["seq 100000", "cat", "wc -c"]
    if not (folder / "slow").exists():
        (folder / "slow").write_text("#!/bin/sh\nread -r line\n" + BUSY + "\necho\ncat\n")
        (folder / "slow").chmod(0o755)
    stages[place] = "./slow"
    assert explain(folder, "sh", "-c", " | ".join(stages))["bottleneck"] == "slow"


def test_a_program_that_computes_is_told_so_with_its_hottest_function(folder):
    text = explain(folder, "./waits", "compute", "bad", as_json=False)
    assert re.search(r"No findings\..* waits is simply computing.* Hottest: compute \(", text)


def test_time_that_no_finding_explains_is_stated(folder):
    text = explain(folder, "sleep", "0.5", as_json=False)
    assert re.search(r"No findings\..* is unexplained\..* waiting for a timer", text)


def test_a_script_that_naps_gets_the_finding_and_a_fix_for_a_shell(folder):
    script = "for i in 1 2 3 4 5 6; do echo $i; sleep 0.1; done"
    first = explain(folder, "sh", "-c", script)["findings"][0]
    assert (first["kind"], first["program"]) == ("sleeping", "sh")
    assert "In a shell: " in first["fix"]


def test_a_static_program_without_lines_still_gets_its_function(folder):
    flags = ["-O1", "-static", "-D_GNU_SOURCE"]
    if subprocess.run(["cc", *flags, "-o", folder / "static", SOURCE]).returncode:
        pytest.skip("there is no static C library")
    first = explain(folder, "./static", "line_by_line", "bad")["findings"][0]
    assert (first["kind"], first["call_site"]) == ("small-io", "line_by_line in static")


@pytest.mark.slow
@pytest.mark.parametrize("language", LINE_BY_LINE)
def test_the_line_and_the_fix_are_in_the_programs_language(folder, language):
    name, build, source = LINE_BY_LINE[language]
    if not shutil.which(build.split()[0]):
        pytest.skip(f"there is no compiler for {language}")
    (folder / name).write_text(source)
    subprocess.run([*build.split(), name], cwd=folder, check=True)
    first = explain(folder, "./lines")["findings"][0]
    assert first["call_site"].endswith(f"{name}:2")
    assert f"In {language}: " in first["fix"]


@pytest.mark.slow
def test_prove_confirms_a_fix_and_measures_its_gain(folder):
    proof = explain(folder, "--prove", "./waits", "split_request", "bad")["findings"][0]["proof"]
    assert (proof["outcome"], proof["change"]) == ("confirmed", "TCP_NODELAY")
    assert proof["measured_gain_ns"] > 0


def test_prove_never_drops_a_sync_and_says_why(folder):
    script = "echo >> runs; ./waits by_fsync bad"
    text = explain(folder, "--prove", "--all", "sh", "-c", script, as_json=False)
    assert "not tried, so the estimate stands: dropping or joining syncs would weaken" in text
    assert (folder / "runs").read_text() == "\n"


def test_prove_rejects_a_change_that_alters_the_output(folder):
    script = './waits line_by_line bad; echo "$BYTELAB_FIX_STDIO"'
    proof = explain(folder, "--prove", "sh", "-c", script)["findings"][0]["proof"]
    assert proof["outcome"] == "did not help"
    assert "altered" in proof["detail"]


def test_prove_does_not_rerun_a_command_whose_input_is_gone(folder):
    result = explain(folder, "--prove", "dd", "bs=1", input="x" * 20_000)
    assert "cannot be read again" in result["findings"][0]["proof"]["detail"]


@pytest.mark.parametrize(
    ("kind", "script"),
    [
        ("small-pipe", "dd if=/dev/zero bs=128K count=200 status=none | cat"),
        ("small-pipe", "./waits tiny_pipe bad | cat"),
        ("small-io", "./waits line_by_line bad"),
    ],
)
def test_the_change_that_prove_makes_removes_the_finding(folder, kind, script):
    def loss_ns(*settings):
        findings = explain(folder, "--all", "env", *settings, "sh", "-c", script)["findings"]
        return sum(f["estimated_loss_ns"] for f in findings if f["kind"] == kind)

    change = make_detectors(USUAL, Accounts(0))[kind].change(set())
    settings = [f"{name}={value}" for name, value in change.env.items()]
    assert 10 * loss_ns(f"LD_PRELOAD={lab.bin_dir()}/explain-fixes.so", *settings) < loss_ns()
