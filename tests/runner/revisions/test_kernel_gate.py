"""`gate --kernel` and `bisect --kernel`, with stand-ins for the builds and the guests."""

import io
import json
import re
import shlex
import sys
from types import SimpleNamespace

import pytest
from made_up_kernels import MadeUpKernels

from authoring import write_experiment
from bytelab import cli
from bytelab.experiments import catalogue
from bytelab.kernels.kbuild import BuildError
from bytelab.revisions import kernels
from bytelab.revisions.gate import kernel as kernel_gate
from bytelab.targets.guest.qemu import program
from bytelab_analysis.export import export_run
from bytelab_analysis.report.brief import brief_account
from bytelab_analysis.rundir import load_run
from scratch import git

RUNS = {"runs": True}


@pytest.fixture
def linux(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    cells = "".join(f'[[experiment.cell]]\nname = "{n}"\n' for n in ("write", "read", "crowd"))
    write_experiment(tmp_path, cells, "pipes", command="true")
    write_experiment(tmp_path, "", "idle", command="true")
    return MadeUpKernels(tmp_path / "linux", monkeypatch)


@pytest.fixture
def lab(linux, monkeypatch, capsys):
    def run(*words):
        monkeypatch.setattr(sys, "argv", ["bytelab", *words])
        status = cli._run()
        return status, *capsys.readouterr()

    return run


@pytest.fixture
def gate(lab, tmp_path):
    def run(*words, revisions=("HEAD~", "HEAD"), only=("pipes.toml", "idle.toml")):
        options = ["--kernel=stock", "--source=linux", "--out=run", *(f"--only={o}" for o in only)]
        status, out, err = lab("gate", *revisions, *options, *words)
        stored = tmp_path / "run/gate.json"
        found = json.loads(stored.read_text()) if stored.exists() else {"cells": []}
        outcomes = {cell["cell"]: cell["outcome"] for cell in found["cells"]}
        return SimpleNamespace(status=status, out=out, err=err, json=found, outcomes=outcomes)

    return run


def exported(folder, name):
    export_run(load_run(folder), name, out := io.StringIO())
    return out.getvalue()


def test_cells_that_miss_the_patch_neither_pass_nor_stop_it(linux, gate):
    linux.commit(write=RUNS)
    done = gate()
    assert done.status == 0
    assert done.outcomes == {
        "write": "passed",
        "read": "not exercised",
        "crowd": "not compared",
        "default": "not exercised",
    }
    assert "So instructions are counted" in done.err
    assert "none of 1 cells" in done.out
    assert "not-exercised: 2 cells of pipes (read) and idle" in done.out
    assert "both sides skipped: it needs two CPUs" in done.out
    plan = load_run(linux.tree.parent / "run").plan
    assert (plan.margin, len(plan.trials)) == (0.01, 4 * 2 * 3)


def test_every_medium_says_what_ran_of_the_patch_and_what_did_not(linux, gate, tmp_path):
    changed = ["copy_slowly", "never_called", "pipe_write"]
    slower = RUNS | {"instructions": 1030}
    linux.commit("pipe: do more", changed=changed, write=slower, read={"reached": {changed[0]: 0}})
    done = gate()
    assert (done.status, done.outcomes["write"]) == (1, "slower")
    media = [exported(tmp_path / "run", name) for name in ("markdown", "summary", "mail")]
    for text in (" ".join(each.replace("\\", "").split()) for each in (done.out, *media)):
        assert "1,000 in pipes write" in text
        assert "Nothing reached never_called." in text
        assert "Cells entered copy_slowly, but the changed code did not run" in text
    patch = json.loads(exported(tmp_path / "run", "json"))["patches"]["head"]
    assert patch == done.json["patch"]
    assert patch["executed"] == [
        {"function": "pipe_write", "experiment": "pipes", "cell": "write", "times": 1000}
    ]
    assert (patch["unreached"], patch["entered"]) == (changed[:2], changed[:1])


def test_a_run_of_two_kernels_says_the_same_of_its_patch(linux, gate, tmp_path):
    linux.commit(write=RUNS)
    gate()
    run = load_run(tmp_path / "run")
    run.plan.kind = "run"
    assert "pipe_write: 1,000 in pipes write" in str(brief_account(run))


def test_the_mail_has_the_commits_the_method_the_marks_and_the_causes(linux, gate, tmp_path):
    base = git(linux.tree, "rev-parse", "HEAD")
    write, read = RUNS | {"instructions": 1200}, RUNS | {"bulk_bytes": 1024}
    head = linux.commit("pipe: copy less", write=write, read=read)
    gate()
    mail = exported(tmp_path / "run", "mail")
    text = " ".join(mail.replace("\\\n", "").split())
    for part in (
        f'Base: {base[:12]} ("Start") Head: {head[:12]} ("pipe: copy less")',
        'Linux 6.12.0 for x86-64, configuration "stock" Compiler: gcc 12.2.0',
        "QEMU 7.2.1",
        "Counts are not speeds",
        "| write | 1,000 instr/op | (R) 1.20x |",
        "| read, in bulk bytes | 4,096 B/op | (I) 0.250x |",
        "(R) pipes write: pipe_write +200 (instr/op)",
        "(I) pipes read: copy_page_to_iter -3,072 (B/op)",
        "Not exercised, so not in the table: 1 cell of idle.",
        f"bytelab gate {base[:12]} {head[:12]} --kernel stock --source linux --accel count",
    ):
        assert part in text, mail


@pytest.mark.parametrize(
    ("state", "why"),
    [
        ({"data": 1}, "no cell ran the changed code of pipe_write"),
        ({"changed": [], "data": 1}, "no function differs, so the kernels differ in data alone"),
        ({"changed": []}, "the two kernels are identical"),
    ],
)
def test_a_patch_that_no_cell_runs_is_not_judged(linux, gate, state, why):
    linux.commit(**state)
    done = gate()
    assert done.status == 3
    assert f"the lab has no benchmark for this patch: {why}" in done.out


def test_a_patch_that_cannot_be_traced_does_not_pass(linux, gate):
    linux.commit(changed=None, write=RUNS)
    done = gate()
    assert (done.status, done.json["patch"]) == (3, None)
    assert "none is known to have executed the patch" in done.out


def test_a_change_to_data_alone_can_still_fail(linux, gate):
    linux.commit(changed=[], write={"instructions": 1500})
    assert gate().status == 1


def test_hundreds_of_changed_functions_take_a_few_lines(linux, gate, tmp_path):
    names = [f"function_{n}" for n in range(900)]
    linux.commit(changed=names, write={"reached": {f: n % 2 for n, f in enumerate(names[:600])}})
    done = gate()
    assert "The patch changes 900 functions. 1 cell ran changed code in 300" in done.out
    assert len(done.out.splitlines()) < 40
    assert len(exported(tmp_path / "run", "summary").splitlines()) <= 40


def test_a_blind_cell_is_not_judged_and_gets_the_command_that_times_it(linux, gate, lab):
    linux.commit(write=RUNS | {"barriers": 2, "ns": 1300})
    done = gate("--where=name=write", "--rounds=4")
    assert (done.status, done.outcomes["write"]) == (3, "doubted")
    assert re.search(r"barriers rose from 0 to 2.*_copy_from_user", done.out)
    assert done.json["time_it"] in done.out
    assert done.json["time_it"].endswith("--accel kvm --only pipes.toml --where name=write")
    linux.kvm_problem = None
    assert lab(*shlex.split(done.json["time_it"])[1:], "--rounds=12")[0] == 1


def test_a_cell_that_crashes_the_new_kernel_fails(linux, gate):
    linux.commit(write={"status": "failed"})
    done = gate()
    assert (done.status, done.outcomes["write"]) == (1, "failed")


def test_under_kvm_timings_judge_and_counts_tell_what_ran(linux, gate, tmp_path):
    linux.kvm_problem = None
    linux.commit(write=RUNS | {"barriers": 2}, read={"ns": 1500})
    done = gate("--rounds=12")
    assert "under KVM" in done.err
    assert done.outcomes == {
        "write": "passed",
        "read": "slower",  # though it ran none of the patch on one CPU
        "crowd": "passed",  # which cannot be counted
        "default": "not exercised",
    }
    assert (done.status, done.json["time_it"]) == (1, "")
    assert "not known to execute the patch: pipes crowd." in done.out
    assert load_run(tmp_path / "run/counts").plan.counted
    for text in (done.out, " ".join(exported(tmp_path / "run", "mail").split())):
        assert "pipes read: pipe_write from 60.0% to 73.3%" in text
        assert "pipe_write: 1,000 in pipes write" in text


def test_under_kvm_a_patch_that_no_cell_runs_is_not_judged(linux, gate):
    linux.kvm_problem = None
    linux.commit(data=1)
    assert gate("--rounds=12").status == 3


def test_under_kvm_a_count_that_fails_is_not_blamed_on_the_cache(linux, gate, monkeypatch):
    def unless_counted(plan, *more):
        if plan.counted:
            raise ChildProcessError("the guest hung")
        return start_run(plan, *more)

    start_run, linux.kvm_problem = kernel_gate.start_run, None
    monkeypatch.setattr(kernel_gate, "start_run", unless_counted)
    linux.commit(write=RUNS)
    done = gate("--rounds=12")
    assert (done.status, done.json["notes"]) == (3, ["nothing was counted: the guest hung"])


def test_without_a_head_the_work_tree_is_built(linux, gate):
    linux.edit(write=RUNS | {"instructions": 900})
    done = gate(revisions=["HEAD"])
    assert (linux.built[1], done.outcomes["write"]) == ("work tree", "faster")
    assert "with uncommitted changes" in done.out
    assert shlex.split(done.json["reproduce"])[3] == "--kernel"


def test_by_default_it_runs_the_marked_experiments_into_the_cache(linux, lab, cache, monkeypatch):
    monkeypatch.chdir(linux.tree)
    lab("gate", "HEAD", "--kernel=stock")
    [run] = (cache / "runs").iterdir()
    marked = [d.experiment.name for d in catalogue.builtin() if d.experiment.kernel_gate]
    assert [experiment.name for experiment in load_run(run).plan.experiments] == marked
    assert not git(linux.tree, "status", "--porcelain", "--ignored")


@pytest.mark.parametrize(
    ("words", "complaint"),
    [
        (["--kernel=stok"], "did you mean 'stock'"),
        (["--build=make"], "leave out --build"),
        (["--accel=tcg"], "use --accel count"),
        (["--accel=kvm"], "--accel kvm: /dev/kvm cannot be opened. Without KVM, use --accel count"),
        (["--accel=count", "--budget=9"], "counts have no noise"),
        (["--accel=count", "--metric=time"], "needs --accel kvm"),
        (["--only=missing.toml"], "missing.toml"),
        (["--where=name=wirte"], "did you mean 'write'"),
    ],
)
def test_a_mistake_is_found_before_anything_is_built(linux, gate, words, complaint):
    done = gate(*words, revisions=["HEAD"])
    assert (done.status, linux.built) == (2, [])
    assert complaint in done.err


def test_a_wrong_revision_and_a_missing_qemu_are_too(linux, gate, monkeypatch):
    assert "no commit 'nowhere'" in gate(revisions=["HEAD", "nowhere"]).err
    monkeypatch.setattr(kernels, "program", program)
    monkeypatch.setattr(kernels, "QEMU", "no-such-qemu")
    assert "needs no-such-qemu" in gate(revisions=["HEAD"]).err
    assert linux.built == []


def test_a_failed_build_exits_2_with_the_compilers_error(linux, gate, monkeypatch):
    def fail(*_):
        raise BuildError("fs/pipe.c:1: error")

    monkeypatch.setattr(kernels, "build_tree", fail)
    linux.edit(data=1)
    done = gate(revisions=["HEAD"])
    assert done.status == 2
    assert "the build of the work tree failed\nfs/pipe.c:1: error" in done.err


@pytest.fixture
def bisect(lab):
    def run(good):
        options = ["--kernel=stock", "--source=linux", "--only=pipes.toml", "--json"]
        status, out, _ = lab("bisect", good, "HEAD", *options)
        return status, json.loads(out)

    return run


@pytest.mark.parametrize("loss", [{"instructions": 1200}, {"bulk_bytes": 16384}])
def test_a_bisection_takes_a_commit_that_is_not_run_or_only_adds_a_barrier_for_good(
    linux, bisect, loss
):
    for data in range(3):
        linux.commit(data=data)
    linux.commit(write=RUNS | {"barriers": 1})
    culprit = linux.commit(write=RUNS | {"barriers": 1} | loss)
    linux.commit(write=RUNS | {"barriers": 1} | loss, data=1)
    _, found = bisect("HEAD~6")
    assert (found["outcome"], found["culprit"]) == ("found", culprit)
    assert "skipped" not in [step["resembles"] for step in found["steps"]]
    assert found["reproduce"].startswith("bytelab gate ")


@pytest.mark.parametrize(
    ("write", "note"), [({}, "No cell ran code that differs"), (RUNS | {"barriers": 2}, "barriers")]
)
def test_a_bisection_does_not_clear_ends_that_it_cannot_judge(linux, bisect, write, note):
    linux.commit(write=write)
    status, found = bisect("HEAD~")
    assert (status, found["outcome"]) == (1, "undecided")
    assert note in " ".join(found["notes"])
