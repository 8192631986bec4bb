"""A gate's run is replayed in another clone, from what it saved and what its bundle carries."""

import json
import os
import shutil
import subprocess
import sys
import tarfile
from types import SimpleNamespace

import pytest
from made_up_kernels import MadeUpKernels

from authoring import write_experiment
from bytelab import cli
from bytelab.bundles.gates.replay import check_gate, replay_gate, show_gate_replay
from bytelab.revisions.git.packs import Unpushed
from bytelab_analysis.errors import InputError
from bytelab_analysis.rundir import load_run
from scratch import git
from stated_project import EXPERIMENT, builds, commit, create, snapshot

SECRET = "tok_4f9a81c27be6d035aa17"


@pytest.fixture
def lab(monkeypatch, capfd):
    def call(folder, *words, status):
        monkeypatch.chdir(folder)
        monkeypatch.setattr(sys, "argv", ["bytelab", *map(str, words)])
        found, said = cli._run(), "".join(capfd.readouterr())
        assert (found or 0) == status, said
        return " ".join(said.split())

    monkeypatch.setattr("bytelab.bundles.pack.render_report", lambda *_: None)
    monkeypatch.setattr("bytelab.bundles.replay.render_report", lambda *_: None)
    return call


@pytest.fixture
def shared(tmp_path, lab):
    """The sender's clone and the reviewer's, of a project that has one commit."""
    origin, sender, reviewer = create(tmp_path / "origin"), tmp_path / "mine", tmp_path / "theirs"
    for clone in (sender, reviewer):
        git(tmp_path, "clone", "--quiet", origin, clone)

    def gate(*revisions, status, build="bash build.sh"):
        words = ["--build", build, "--only=bench.toml", "--rounds=6", "--out=../run"]
        return lab(sender, "gate", *revisions, *words, status=status)

    def replay(what, *words, status, folder=reviewer):
        words = ["--allow-commands", "--out", tmp_path / "again", *words]
        return lab(folder, "replay", tmp_path / what, *words, status=status)

    return SimpleNamespace(sender=sender, reviewer=reviewer, gate=gate, replay=replay)


def stored(run):
    return json.loads((run / "gate.json").read_text())


def edit(run, **fields):
    (run / "gate.json").write_text(json.dumps(stored(run) | fields))


def contents(bundle):
    with tarfile.open(bundle) as archive:
        return b"".join(
            m.name.encode() + archive.extractfile(m).read() for m in archive if m.isreg()
        )


def test_unpushed_commits_and_changes_travel_with_files_alone(shared, lab, tmp_path, monkeypatch):
    head = commit(shared.sender, cost=1500)
    (shared.sender / "more.ns").write_text("500\n")
    (shared.sender / "diary.txt").write_text("nothing reads this")
    monkeypatch.setenv("CFLAGS", "-O1")
    monkeypatch.setenv("API_TOKEN", SECRET)
    build = f"[[ $CFLAGS = -O1 && ! ${{CC:-}} && $API_TOKEN = '{SECRET}' ]] && bash build.sh"
    monkeypatch.delenv("CC", raising=False)
    shared.gate("HEAD~", status=1, build=build)
    assert "more.ns" in lab(tmp_path, "bundle", "run", "--out=thin.tgz", status=0)
    lab(tmp_path, "bundle", "run", "--files", "--out=whole.tgz", status=0)
    assert SECRET.encode() not in contents("whole.tgz")
    assert b"diary" not in contents("whole.tgz")
    shutil.rmtree(shared.sender)

    assert f"git fetch origin {head}" in shared.replay("thin.tgz", "--dry-run", status=2)
    monkeypatch.delenv("API_TOKEN")
    assert "needs $API_TOKEN" in shared.replay("whole.tgz", "--dry-run", status=2)
    for name, value in {"API_TOKEN": "tok_00c7d1e95b3a6f4288", "CFLAGS": "-O3", "CC": "x"}.items():
        monkeypatch.setenv(name, value)
    said = lab(shared.reviewer, "replay", "../whole.tgz", "--out=../again", status=2)
    assert head in said
    assert "&& bash build.sh" in said
    assert len(builds()) == 2

    (shared.reviewer / "bench.toml").write_text("no longer an experiment")
    before = snapshot(shared.reviewer)
    said = shared.replay("whole.tgz", "--cwd", shared.reviewer, status=1, folder=tmp_path)
    assert "The verdict is the original's" in said
    old, new = stored(tmp_path / "run"), stored(tmp_path / "again")
    assert new["cells"][0]["ratio"]["median"] == pytest.approx(0.5)
    assert [new[key] for key in ("base", "head", "recipe")] == [
        old[key] for key in ("base", "head", "recipe")
    ]
    assert snapshot(shared.reviewer) == before


def test_a_project_without_a_remote_needs_no_clone(shared, lab, tmp_path):
    git(shared.sender, "remote", "remove", "origin")
    (shared.sender / "bench.toml").write_text(EXPERIMENT.replace("./", f"{shared.sender}/"))
    (shared.sender / ".gitignore").write_text("program\nrecord\n")
    subprocess.run(["bash", "build.sh"], check=True, cwd=shared.sender)
    commit(shared.sender)
    commit(shared.sender, cost=2000)
    assert "paths in the command" in shared.gate("HEAD~", "HEAD", status=1)
    assert "every tracked file" in lab(tmp_path, "bundle", "run", "--out=thin.tgz", status=0)
    lab(tmp_path, "bundle", "run", "--files", "--out=whole.tgz", status=0)
    shutil.rmtree(shared.sender)
    shutil.rmtree(tmp_path / "my cache/bytelab/builds")
    assert "--cwd" in shared.replay("thin.tgz", status=2, folder=tmp_path)
    assert "0.500x" in shared.replay("whole.tgz", status=1, folder=tmp_path)


def test_a_pack_has_neither_the_history_between_nor_what_a_remote_has(shared):
    base = git(shared.sender, "rev-parse", "HEAD")
    commit(shared.sender, withdrawn=123456)
    (shared.sender / "withdrawn.ns").unlink()
    head = commit(shared.sender, cost=7)
    unpushed = Unpushed(shared.sender, [base, head])
    assert (unpushed.contents.commits, unpushed.contents.needs) == ([head], [base])
    assert {name: text for name, text in unpushed.texts() if name} == {"cost.ns": b"7\n"}


def test_what_is_private_or_has_changed_since_is_named_and_refused(shared, lab, tmp_path):
    (shared.sender / "deploy.key").write_text("hunter2")
    commit(shared.sender)
    (shared.sender / ".env").write_text("X=1\n")
    (shared.sender / "cost.ns").write_text("2000\n")
    (script := tmp_path / "outside.sh").write_text("cat .env 2>/dev/null || true; bash build.sh\n")
    shared.gate("HEAD", status=1, build=f"bash {script}")
    assert stored(tmp_path / "run")["recipe"]["changes"][".env"] == "private"
    (shared.sender / "cost.ns").write_text("1000\n")
    script.write_text("bash build.sh\n")

    said = lab(tmp_path, "bundle", "run", "--files", "--out=whole.tgz", status=0)
    assert all(name in said for name in ("deploy.key", ".env", "cost.ns", "outside.sh"))
    assert b"commits.pack" not in contents("whole.tgz")
    said = shared.replay("run", status=2, folder=shared.sender)
    assert all(w in said for w in ("cost.ns cannot be found", ".env looked", "reads, differs"))
    said = shared.replay("run", "--allow-differences", status=0, folder=shared.sender)
    assert "not as in the original: head was a work tree" in said
    assert "The verdict DIFFERS" in said


def test_a_saved_gate_steers_no_path_and_gives_git_no_option(shared, tmp_path):
    shared.gate("HEAD", "HEAD", status=0)
    run = tmp_path / "run"
    sound, file = stored(run), f"file {'0' * 64}"
    recipes = [{"changes": {path: ""}} for path in ("../x", "/x", "@{home}/x", "a/.Git/x", "a//b")]
    recipes += [{"changes": {"a": "link /tmp", "a/b": file}}, {"changes": {"a": "file ../../x"}}]
    recipes += [{"submodules": {"--batch": "a"}}, {"variables": {"A=B": ""}}, {"command": "\0"}]
    cases = [{"base": "--output=x"}, {"head": "HEAD"}, {"kernel": "stock"}]
    for fields in cases + [{"recipe": sound["recipe"] | each} for each in recipes]:
        edit(run, **sound | fields)
        with pytest.raises(InputError, match="the gate is damaged"):
            check_gate(load_run(run), None, shared.reviewer)

    edit(run, **sound | {"recipe": None, "build": "make -I~/include"})
    assert "build: make -I@{home}/include" in check_gate(load_run(run), None, shared.sender).foreign
    edit(run, head=sound["head"] + "-dirty", build="make all")
    assert "--build 'make all' --only" in shared.replay("run", status=2)
    os.unlink(run / "gate.json")
    assert "run `bytelab gate` again" in shared.replay("run", status=2)


@pytest.mark.parametrize("accel", ["count", "kvm"])
def test_a_gate_on_linux_needs_only_its_kernels(accel, lab, tmp_path, monkeypatch, capfd):
    write_experiment(tmp_path, '[[experiment.cell]]\nname = "write"\n', "pipes", command="true")
    linux = MadeUpKernels(tmp_path / "linux", monkeypatch)
    linux.kvm_problem = ""
    base = json.loads((linux.tree / "kernel.json").read_text())
    linux.commit(write={"runs": True, "instructions": 2000, "ns": 2000})
    head = json.loads((linux.tree / "kernel.json").read_text())
    words = ["--kernel=stock", "--source=linux", "--only=pipes.toml", "--accel", accel]
    lab(tmp_path, "gate", "HEAD~", "HEAD", *words, "--out=run", status=1)
    shutil.rmtree(linux.tree)

    run, kernels = load_run(tmp_path / "run"), {"base": base, "head": head}
    assert check_gate(run, None, tmp_path).differences == []
    again = replay_gate(run, run.plan, None, tmp_path, kernels, tmp_path / "again", lambda _: None)
    assert stored(again.path) == stored(run.path)
    assert show_gate_replay(run, again) == 1
    assert "every cell ended alike" in capfd.readouterr().out
