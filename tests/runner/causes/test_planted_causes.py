"""Causes that were planted in real programs are found, with the real perf and keeper."""

import os
import shutil
import subprocess
from dataclasses import replace

import pytest

from bytelab.causes import stage
from bytelab.causes.call_names import call_name
from bytelab.causes.differences import differences_of
from bytelab.execute.executor import Executor
from bytelab.install import lab
from bytelab.perf.access import probe_perf
from bytelab.perf.profiler import profile_cells
from bytelab.restrictions.refusals import of_perf
from bytelab.targets.host import HostTarget
from bytelab_analysis.causes import load_causes
from bytelab_analysis.model import NATIVE, Cell, Plan
from bytelab_analysis.profiles import Profiles
from bytelab_analysis.rundir import Run, load_run
from bytelab_analysis.summary import Summary

PLANTED = r"""
#include <stdlib.h>
#include <string.h>
#include <unistd.h>
static volatile long sink;
namespace app {
template <class T> struct Table { static void planted() { for (T n = 0; n < 2e7; n++) sink = n; } };
}
void steady() { for (long n = 0; n < 1000000; n++) sink = n; }
void toucher() {
    volatile char *memory = (char *)malloc(1 << 20);
    for (int n = 0; n < 256; n++) memory[n << 12] = 1;
}
int main(int count, char **words) {
    steady();
    if (count < 2) return 0;
    if (!strcmp(words[1], "hot")) app::Table<long>::planted();
    if (!strcmp(words[1], "calls")) for (int n = 0; n < 300000; n++) getppid();
    if (!strcmp(words[1], "faults")) for (int n = 0; n < 60; n++) toucher();
    if (!strcmp(words[1], "sleep")) usleep(80000);
}
"""
GO = """package main

var sink int

//go:noinline
func planted() { for n := 0; n < 3e8; n++ { sink += n } }
func main() { planted() }
"""


@pytest.fixture(scope="module")
def program(tmp_path_factory):
    if not shutil.which("c++"):
        pytest.skip("needs a C++ compiler")
    folder = tmp_path_factory.mktemp("planted")
    (folder / "planted.cc").write_text(PLANTED)
    subprocess.run(["c++", "-O0", "-o", "planted", "planted.cc"], cwd=folder, check=True)
    return folder / "planted"


@pytest.fixture(scope="module")
def perf():
    if not (access := probe_perf()).recording:
        pytest.skip(access.reason)


def measured(bytelab, tmp_path, *commands, **options):
    done = bytelab("measure", *commands, "--rounds", 10, "--out", "run", **options)
    causes = load_causes(load_run(tmp_path / "run"))
    return done.stdout, {cause.cell.split()[-1]: cause for cause in causes}


@pytest.mark.slow
def test_each_planted_cause_is_named(bytelab, tmp_path, program, perf):
    commands = [f"{program} {what}".strip() for what in ("", "hot", "calls", "faults", "sleep")]
    text, causes = measured(bytelab, tmp_path, *commands, env={"HOME": str(program.parent)})

    top = causes["hot"].functions[0]
    assert (top.name, top.program) == ("app::Table::planted", "planted")
    assert top.symbol == "_ZN3app5TableIlE7plantedEv"
    assert top.after > 5 * top.before
    assert "user" in causes["hot"].moved
    assert (causes["hot"].calls, causes["hot"].faults) == ([], None)
    assert "in app::Table::planted (" in text

    assert [call.name for call in causes["calls"].calls] == ["getppid"]
    assert causes["faults"].faults.after - causes["faults"].faults.before > 15_000
    assert "kernel" in causes["faults"].moved
    assert causes["sleep"].moved == ["waiting"]
    assert not causes["sleep"].functions
    assert "clock_nanosleep 0 to 1" in text

    assert "Likely causes" in (tmp_path / "run/report/index.html").read_text()
    assert str(program.parent) not in (tmp_path / "run/causes.json").read_text()


@pytest.mark.slow
def test_a_stripped_program_gets_the_way_to_its_symbols(bytelab, tmp_path, program, perf):
    subprocess.run(["strip", "-o", tmp_path / "bare", program], check=True)
    text, causes = measured(bytelab, tmp_path, "./bare", "./bare hot")
    assert causes["hot"].functions[0].name == "code without symbols"
    assert text.count("bare has no symbols: link it without -s") == 1


@pytest.mark.slow
def test_without_perf_the_rest_is_given_and_the_remedy_once(bytelab, tmp_path, program):
    (tools := tmp_path / "tools").mkdir()
    (tools / "perf").write_text("#!/bin/sh\necho 'Error: No permission' >&2; exit 1\n")
    (tools / "perf").chmod(0o755)
    commands = [str(program), f"{program} sleep", f"{program} faults"]
    text, causes = measured(
        bytelab, tmp_path, *commands, env={"PATH": f"{tools}:{os.environ['PATH']}"}
    )
    assert causes["sleep"].moved == ["waiting"]
    assert causes["faults"].faults
    assert text.count(of_perf().remedy) == 1
    assert "no function stands out" not in text


@pytest.mark.slow
def test_the_functions_of_a_program_that_go_strips_and_deletes_have_names(tmp_path, perf):
    if not shutil.which("go"):
        pytest.skip("needs Go")
    (tmp_path / "main.go").write_text(GO)
    (scratch := tmp_path / "scratch").mkdir()
    cell = Cell("e", "c", {}, [["go", "run", "main.go"]], "wall", cwd=str(tmp_path), profile=True)
    list(profile_cells(Executor(lab.search_path(), scratch), [cell], NATIVE, tmp_path / "profiles"))
    [profile] = Profiles(Run(tmp_path, {}, Plan(0, 1, [], [cell], []), [])).all
    assert profile.stacks.own_share("main.planted") > 0.02
    assert not list(scratch.rglob("go-build*"))


def test_a_failure_of_the_pass_is_a_warning_and_no_difference_costs_nothing(
    bytelab, tmp_path, monkeypatch, capsys
):
    bytelab("measure", "true", "sleep 0.05", "--rounds", 8, "--out", "run")
    run = replace(load_run(tmp_path / "run"), path=tmp_path)
    targets = [HostTarget(NATIVE, Executor(lab.search_path(), tmp_path))]
    monkeypatch.setattr(stage, "add_stacks", lambda *_: 1 / 0)

    stage.add_causes(run, targets, [])
    assert not capsys.readouterr().err
    stage.add_causes(run, targets, differences_of(Summary(run)))
    assert "warning: the causes" in capsys.readouterr().err
    assert load_causes(run) == []


def test_calls_are_named_by_architecture():
    assert [call_name(n, "x86_64") for n in (1, 262, 334, 435, 999)] == [
        *("write", "newfstatat", "rseq", "clone3", "call 999")
    ]
    assert [call_name(n, "aarch64") for n in (64, 79, 222, 260, 435)] == [
        *("write", "newfstatat", "mmap", "wait4", "clone3")
    ]
