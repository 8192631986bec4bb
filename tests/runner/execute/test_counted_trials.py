"""Trials with a stand-in for the PMU, in which one touched page is one instruction."""

import json
import subprocess
import sys
from pathlib import Path

import pytest

import stand_in_pmu
from authoring import write_experiment
from bytelab.execute.counters import access
from bytelab.execute.counters.trials import _is_cheap
from bytelab_analysis.document.to_markdown import markdown
from bytelab_analysis.report.outline import build_document
from bytelab_analysis.results.metrics import INSTRUCTIONS
from bytelab_analysis.rundir import load_run
from scratch import commit_all, git
from stand_in_pmu import DEAR, FREE, pmu
from watched import carried_out, compiled

COMMON = Path(__file__).parents[3] / "workloads/common"
START = 400  # more faults than starting a process takes
# `touch PAGES` works in a child. `touch PAGES timed` works in a set-up, and then in each turn.
TOUCH = r"""
#include "record.h"
#include "timed.h"
#include "turns.h"
#include <stdlib.h>
#include <sys/mman.h>
#include <unistd.h>
static void touch(long pages) {
    long size = getpagesize();
    char *memory = mmap(0, pages * size, 3, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    madvise(memory, pages * size, MADV_NOHUGEPAGE);
    for (long page = 0; page < pages; page++)
        memory[page * size] = 1;
    munmap(memory, pages * size);
}
int main(int argc, char **argv) {
    if (argc == 2)
        return fork() ? wait(0) < 0 : (touch(atol(argv[1])), 0);
    records_to(atoi(getenv("BYTELAB_REPORT_FD")));
    touch(1000);
    for (struct turn turn = {0}; turn_next(&turn, 1);) {
        struct record record = {.ops = atol(argv[1]) * (getenv("BYTELAB_COUNTER_FDS") ? 2 : 1)};
        record.start_ns = timed_begin();
        touch(record.ops);
        record.ns = timed_end() - record.start_ns;
        record_emit(&record);
    }
}
"""


@pytest.fixture(scope="module")
def touch(tmp_path_factory):
    try:
        access.try_event(stand_in_pmu.FAULTS)
    except OSError as error:
        pytest.skip(f"perf_event_open: {error.strerror}")
    sources = [COMMON / f"{name}.c" for name in ("record", "timed", "turns", "counters", "fail")]
    path = tmp_path_factory.mktemp("bin") / "touch"
    return compiled(path, TOUCH, "-D_GNU_SOURCE", f"-I{COMMON}", *sources)


@pytest.fixture
def result_of(tmp_path, monkeypatch, touch):
    def run(command, cost=FREE, rounds=2, body="", probe=None, **keys):
        monkeypatch.delenv(access.SWITCH, raising=False)
        monkeypatch.setattr(access, "_probe", probe or pmu(cost))
        keys = {"timer": "wall", "command": command.replace("TOUCH", str(touch))} | keys
        return carried_out(tmp_path, body, rounds, **keys).results[0]

    return run


@pytest.fixture
def lab(tmp_path, monkeypatch, touch):
    monkeypatch.delenv(access.SWITCH, raising=False)

    def run(*words, status=0):
        command = [sys.executable, stand_in_pmu.__file__, *map(str, words)]
        done = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True)
        assert done.returncode == status, done.stdout + done.stderr
        return done.stdout + done.stderr

    return run


def counts(result):
    values = [*result.values(INSTRUCTIONS).values()]
    assert len(values) == len(result.samples) > 0
    return values


@pytest.mark.parametrize(("cost", "where"), [(FREE, "timed run"), (DEAR, "twin run")])
def test_every_stage_and_child_is_counted_and_in_a_twin_if_that_is_dear(result_of, cost, where):
    result = result_of("TOUCH 2000 | TOUCH 3000", cost, shell=False)
    assert all(5000 < count < 5000 + 2 * START for count in counts(result))
    assert {sample.facts["counted_in"] for sample in result.ok} == {where}
    assert result.unit_of(INSTRUCTIONS) == "instr/run (user only)"


@pytest.mark.parametrize("turn_ms", [0, 1])
@pytest.mark.parametrize("cost", [FREE, DEAR])
def test_a_marked_part_is_counted_alone_and_for_its_own_operations(result_of, cost, turn_ms):
    result = result_of("TOUCH 1000 timed", cost, timer="self", turn_ms=turn_ms, shell=False)
    assert counts(result) == pytest.approx([1, 1], rel=0.01)
    if cost == DEAR:  # the program does twice the work where it finds counters
        assert {sample.ops for sample in result.ok} == {1000}


def test_turns_that_switch_less_than_is_allowed_for_them_are_not_free_to_count(monkeypatch):
    monkeypatch.delenv(access.SWITCH, raising=False)
    monkeypatch.setattr(access, "_probe", pmu(DEAR))
    assert not _is_cheap(switches=-3, timed_ns=1_000_000)


def test_a_run_that_proves_dear_to_count_is_timed_again_without_counters(result_of, monkeypatch):
    answers = iter([True, True])  # the watched run seems cheap, for the preview and the first trial
    monkeypatch.setattr(
        "bytelab.execute.counters.trials._is_cheap", lambda *_: next(answers, False)
    )
    result = result_of("TOUCH 1000 timed", timer="self", shell=False)
    assert {(sample.ops, sample.facts["counted_in"]) for sample in result.ok} == {
        (1000, "twin run")
    }


def test_a_process_that_times_a_small_unmarked_part_gets_no_count_and_few_twins(
    result_of, tmp_path
):
    command = """echo $BYTELAB_COUNTER_FDS >>log; echo '{"ns": 1}' >/dev/fd/$BYTELAB_REPORT_FD"""
    result = result_of(command, DEAR, rounds=5, timer="self")
    assert all("marks nothing" in sample.facts["no_instructions"] for sample in result.ok)
    assert not result.values(INSTRUCTIONS)
    assert len([*filter(None, (tmp_path / "log").read_text().splitlines())]) == 3


def test_a_score_is_counted_for_each_operation_only_if_it_says_how_many(result_of):
    score = 'score = { pattern = "did (\\\\d+)", unit = "%s", better = "higher" }'
    command = "TOUCH 5000; echo did 1000"
    assert 5 < counts(result_of(command, timer="score", body=score % "ops", rounds=1))[0] < 6
    points = result_of(command, timer="score", body=score % "points", rounds=1)
    assert "how many operations" in points.facts["no_instructions"]


def test_a_programs_own_metric_of_the_same_name_is_left_alone(result_of):
    command = """echo '{"ns": 1, "metrics": {"instructions": 7}}' >/dev/fd/$BYTELAB_REPORT_FD"""
    body = 'metrics.instructions = { better = "lower" }'
    result = result_of(command, timer="self", rounds=1, body=body)
    assert result.ok[0].metrics["instructions"] == 7
    assert INSTRUCTIONS not in result.metrics


def test_measure_leaves_out_the_reader_that_it_adds(lab, tmp_path, touch):
    (tmp_path / "data").write_bytes(b"x")
    totals = []
    for name, reader in (("alone", []), ("read", ["--into", "read"])):
        output = lab("measure", "cat data", *reader, "--metric=instructions", "-r2", "--out", name)
        assert "(user only)" in output
        assert "hardware counts cover user only" in output
        totals.append(load_run(tmp_path / name).samples[0].metrics["instructions"])
    assert totals[1] == pytest.approx(totals[0], abs=15)


def test_the_report_of_fewer_instructions_advises_timing_them(lab, tmp_path, touch):
    commands = [f"{touch} 1000 </dev/null", f"{touch} 9000 </dev/zero"]
    lab("measure", *commands, "--metric=instructions", "-r6", "--out", "run")
    text = markdown(build_document([load_run(tmp_path / "run")]))
    assert "Time it before you act" in text
    assert "')" not in text


def gate_project(folder, **keys):
    (folder / "pages").write_text("3000")
    write_experiment(folder, shell=True, **keys)
    git(commit_all(folder), "commit", "--allow-empty", "--no-gpg-sign", "--message=Same")
    return ["--build", "true", "--only", "trial.toml", "--metric", "instructions"]


def test_a_gate_fails_a_fifth_more_instructions(lab, tmp_path, touch):
    options = gate_project(tmp_path, timer="wall", command=f"{touch} $(cat pages)")
    (tmp_path / "pages").write_text("3700")
    lab("gate", "HEAD", *options, "--out", tmp_path / "run", status=1)
    (cell,) = json.loads((tmp_path / "run/gate.json").read_text())["cells"]
    assert (cell["metric"], cell["outcome"]) == ("instructions", "slower")


def test_a_gate_without_counts_is_not_judged(lab, tmp_path):
    command = """cat pages; echo '{"ns": 1}' >/dev/fd/$BYTELAB_REPORT_FD"""
    options = gate_project(tmp_path, timer="self", command=command)
    output = lab("gate", "HEAD~", "HEAD", *options, "--out", tmp_path / "run", status=3)
    assert "NOT JUDGED" in output
    assert "marks nothing" in " ".join(output.split())


@pytest.mark.parametrize("command", [("gate", "HEAD~"), ("bisect", "HEAD~", "HEAD")])
def test_without_counters_their_metric_is_refused_before_any_build(bytelab, tmp_path, command):
    options = gate_project(tmp_path, timer="wall", command="true")
    options[1] = f"touch {tmp_path}/built"
    done = bytelab(*command, *options, "--out", tmp_path / "run", status=2)
    assert "instructions cannot be counted" in done.stderr
    assert not (tmp_path / "built").exists()
