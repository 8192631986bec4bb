"""`bytelab bisect`, on a project that states its own speed."""

import json
import os
import shlex
from dataclasses import replace

import pytest
from made_up_noise import carry_out, experiment

from bytelab.revisions.planning import RunOptions
from bytelab_analysis.perf.layout import CellProfile, Recording, write_profile
from bytelab_analysis.report import render_report
from bytelab_analysis.report.shares import changed_functions
from stated_project import OPTIONS, builds, commit, is_running, snapshot, stalled, wait_for

QUICK = (*OPTIONS, "--no-profile")


@pytest.mark.slow
def test_a_killed_bisection_resumes_and_its_result_opens_everywhere(project, bytelab, tmp_path):
    good = commit(project)
    commit(project, stall=True)
    parent = commit(project)
    culprit = commit(project, "Make it | slow", cost=1250)
    commit(project, stall=None)
    commit(project, broken=True)
    commit(project, broken=None)
    bad = commit(project)
    (project / "cost.ns").write_text("9000\n")
    before, out = snapshot(project), tmp_path / "found"
    words = ["bisect", good, "HEAD", *QUICK, "--out", out]
    with stalled(project, *words) as (lab, compiler):
        lab.kill()
        wait_for(lambda: not is_running(compiler) and not os.path.exists(builds()[-1]))
    assert snapshot(project) == before
    other = bytelab(*words, "--margin", "9", cwd=project, status=2).stderr
    assert "a bisection of other commits, commands or experiments" in other

    kept = snapshot(next((out / "steps").glob("01-*")))
    said = bytelab("resume", out).stdout
    assert f"The culprit is {culprit}." in said
    assert f"against its parent {parent[:12]}: 0.800x (0.800 to 0.800)" in said
    assert snapshot(next((out / "steps").glob("01-*"))) == kept
    assert len(builds()) == len(set(builds())) + 1  # only the one that was killed was repeated
    assert snapshot(project) == before

    found = json.loads(bytelab(*words, "--json", cwd=project).stdout)
    assert (found["culprit"], found["parent"], found["bad"]) == (culprit, parent, bad)
    assert found["slowdowns"][0]["files"] == ["cost.ns"]
    assert {step["resembles"] for step in found["steps"]} >= {"good", "bad"}
    bytelab(*shlex.split(found["reproduce"])[1:], cwd=project, status=1)

    assert f"The culprit is {culprit}." in (out / "report/index.html").read_text()
    assert "left out" not in bytelab("bundle", out, "--out", "found.tar.gz").stderr
    summary = bytelab("export", "found.tar.gz", "--format", "summary").stdout
    assert summary.startswith(f"### The culprit is {culprit}.")


def test_ends_that_do_not_differ_name_nobody(project, bytelab):
    commit(project, cost=2000)
    commit(project, cost=1020)
    found = json.loads(bytelab("bisect", "HEAD~2", "HEAD", *QUICK, "--json", cwd=project).stdout)
    assert (found["outcome"], found["culprit"], found["steps"]) == ("no slowdown", None, [])
    assert "a smaller --margin" in found["notes"][-1]


@pytest.mark.slow
def test_commits_that_do_not_build_are_skipped_and_may_hide_it(project, bytelab):
    hiding = [commit(project, broken=True), commit(project, cost=1200)]
    hiding.append(commit(project, broken=None, cost=1500))
    found = json.loads(bytelab("bisect", "HEAD~3", "HEAD", *QUICK, "--json", cwd=project).stdout)
    assert (found["outcome"], found["culprit"]) == ("hidden", None)
    assert found["slowdowns"][0]["suspects"] == hiding
    assert [step["resembles"] for step in found["steps"]] == ["skipped"] * 2


def test_a_request_that_cannot_work_is_refused_with_the_cause(project, bytelab):
    commit(project, broken=True)
    for words, cause in (
        (["HEAD", "HEAD~", *OPTIONS], "give the older commit first"),
        (["HEAD~", "HEAD", *OPTIONS], "it is broken"),
        (
            ["HEAD~", "HEAD", "--only", "pipe", "--kernel", "stock", "--accel", "tcg"],
            "--accel count",
        ),
    ):
        assert cause in bytelab("bisect", *words, cwd=project, status=2).stderr


@pytest.fixture
def profiled(tmp_path):
    """The second commit takes a quarter longer, all of it in the function `grown`."""
    plan = RunOptions([], 0, rounds=6).plan(
        "bisect", experiment(1), {"a": "build", "b": "build"}, 1
    )
    run = carry_out(plan, lambda *_: [], lambda _, target: {"a": 1, "b": 1.25}[target], None, 0)
    folder = tmp_path / "profiles"
    folder.mkdir()
    for target, weights in (("a", (5000, 4990, 10)), ("b", (4000, 5988, 12))):
        lines = zip(("steady", "grown", "rare"), weights, strict=True)
        (folder / f"{target}.folded").write_text("".join(f"main;{f} {w}\n" for f, w in lines))
        recording = Recording(0, "program", f"{target}.folded", "cpu-clock", 10_000)
        write_profile(folder, CellProfile("e", "c0", target, {}, recordings=[recording]))
    return replace(run, path=tmp_path)


def test_a_function_has_changed_when_its_cost_has_and_not_merely_its_share(profiled):
    (changed,) = changed_functions(profiled, ratio=0.8)
    assert (changed.name, changed.before, changed.after) == ("grown", 0.499, 0.5988)
    (profiled.path / "profiles/b.folded").write_text(
        (profiled.path / "profiles/a.folded").read_text()
    )
    assert changed_functions(profiled, ratio=0.8) == []  # as when the commit added a sleep


def test_the_report_has_the_ratio_and_the_differential_flamegraph(profiled, tmp_path):
    render_report([profiled], tmp_path / "report")
    assert "0.800x" in (tmp_path / "report/report.md").read_text()
    assert "grown" in (tmp_path / "report/flamegraphs/b-build.svg").read_text()


def found(bytelab, project, good):
    return json.loads(bytelab("bisect", good, "HEAD", *QUICK, "--json", cwd=project).stdout)


def crashing(project):
    """From here on, the program of a commit that has the file `crash` fails."""
    with (project / "build.sh").open("a") as build:
        build.write("[[ ! -e crash ]] || echo 'kill -SEGV $$' >>program\n")
    return commit(project)


def test_a_commit_under_which_the_cell_fails_is_bad(project, bytelab):
    good = crashing(project)
    commit(project, cost=1500)
    culprit = commit(project, crash=True)
    commit(project), commit(project)
    result = found(bytelab, project, good)
    assert (result["outcome"], result["culprit"], result["ratio"]) == ("found", culprit, None)
    assert "SIGSEGV" in result["slowdowns"][0]["reason"]


@pytest.mark.slow
@pytest.mark.parametrize("slow_when_mended", [True, False])
def test_a_failure_is_not_blamed_for_a_slowdown_that_came_after_its_mending(
    project, bytelab, slow_when_mended
):
    good = crashing(project)
    broke = commit(project, crash=True)
    commit(project), commit(project), commit(project)
    commit(project, crash=None, cost=2000 if slow_when_mended else 1000)
    slowed = commit(project, cost=2000)
    commit(project)
    result = found(bytelab, project, good)
    assert result["culprit"] == (broke if slow_when_mended else slowed)
    assert "skipped" not in {step["resembles"] for step in result["steps"]}


@pytest.mark.slow
def test_the_commit_behind_a_slow_tail_is_found(project, bytelab):
    with (project / "build.sh").open("a") as build:
        build.write("[[ ! -e tail ]] || sed -i '1r tail.sh' program\n")
    slow = """echo '{"bytes": 4096, "ns": 20000}' >&$BYTELAB_REPORT_FD"""
    (project / "tail.sh").write_text(f"((RANDOM % 3)) || {{ {slow}; exit; }}\n")
    good = commit(project)
    commit(project)
    culprit = commit(project, tail=True)
    commit(project)
    result = found(bytelab, project, good)
    assert result["culprit"] == culprit
    assert "it stalls" in result["slowdowns"][0]["reason"]
