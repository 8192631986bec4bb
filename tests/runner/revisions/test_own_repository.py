"""`gate --build`, in a repository that is not the lab's."""

import json
import os
import shutil
import signal
import tarfile

import pytest

import stated_project
from bytelab.revisions.builds import cache as build_cache
from bytelab.revisions.builds.builder import Builder, BuildFailed
from bytelab.revisions.git.repository import Repository
from bytelab_analysis.errors import InputError
from scratch import git
from stated_project import OPTIONS, builds, commit, is_running, snapshot, stalled, wait_for

LOCAL = ("-c", "protocol.file.allow=always")


def cost(folder, revision=None, command="bash build.sh"):
    repository = Repository(folder)
    wanted = repository.revision(revision) if revision else repository.work_tree()
    with Builder(repository, command).open(wanted) as build:
        return json.loads((build.tree / "record").read_text())["ns"]


@pytest.mark.slow
def test_a_dirty_work_tree_fails_untouched_and_the_run_opens_everywhere(project, bytelab, tmp_path):
    (project / "cost.ns").write_text("1100\n")
    git(project, "add", "cost.ns")
    (project / "new file.ns").write_text("150\n")
    before = snapshot(project)
    said = bytelab("gate", "HEAD", *OPTIONS, cwd=project, status=1).stdout
    assert "FAILED: 1 of 1 cells" in said
    assert snapshot(project) == before
    base, head = builds()
    assert base != head
    assert len(base) == len(head)

    out = next(line for line in said.splitlines() if line.startswith("Run:"))[4:].strip()
    exported = json.loads(bytelab("export", out, "--format", "json").stdout)
    assert [cell["target"] for cell in exported["cells"]] == ["base", "head"]
    assert exported["comparisons"][0]["ratio"] == pytest.approx(0.8)
    bytelab("bundle", out, "--out", "gate.tar.gz")
    with tarfile.open(tmp_path / "gate.tar.gz") as bundle:
        assert (
            "FAILED: 1 of 1"
            in bundle.extractfile("bytelab-bundle/report/report.md").read().decode()
        )
    summary = bytelab("export", "gate.tar.gz", "--format", "summary").stdout
    assert summary.startswith("### FAILED")
    assert "| stated | **slower** 0.800x (0.800 to 0.800) | 8 |" in summary


def test_commands_prepare_and_run_in_the_files_folder_of_each_tree(project, bytelab):
    commit(project, cost=1010)
    (project / "bench").mkdir()
    experiment = stated_project.EXPERIMENT.replace("./program", "{scratch}/copy")
    experiment += 'prepare = "cp ../program {scratch}/copy"\n'
    (project / "bench/new.toml").write_text(experiment)
    words = ["gate", "HEAD~", "HEAD", "--build", "bash build.sh #\udce9", "--only", "new.toml"]
    no_workloads = {"BYTELAB_BIN": "/nonexistent"}
    said = bytelab(*words, cwd=project / "bench", env=no_workloads).stdout
    assert "0.990x" in said
    assert "Passed: none of 1 cells" in said


def test_a_failed_build_shows_its_last_lines_and_is_no_regression(project, bytelab, cache):
    commit(project, broken=True)
    said = bytelab("gate", "HEAD~", *OPTIONS, cwd=project, status=2).stderr
    assert "failed, with exit status 3\n  cost.c:1: error: it is broken" in said
    assert len([path for path in (cache / "builds").iterdir() if path.is_dir()]) == 1


def test_a_build_cannot_be_judged_by_the_labs_own_programs(project, bytelab):
    for only in ([], ["--only", "pipe-ladder"]):
        words = ["gate", "HEAD", "--build", "true", *only]
        assert "--only FILE.toml" in bytelab(*words, cwd=project, status=2).stderr


@pytest.mark.parametrize("number", [signal.SIGKILL, signal.SIGINT])
def test_a_killed_gate_leaves_no_compiler_and_no_unfinished_tree(project, number):
    commit(project, stall=True)
    before = snapshot(project)
    with stalled(project, "gate", "HEAD~", *OPTIONS) as (lab, compiler):
        lab.send_signal(number)
        wait_for(lambda: not is_running(compiler) and not os.path.exists(builds()[-1]))
    assert snapshot(project) == before
    assert cost(project) == 1000


def test_a_build_is_used_again_until_its_sources_command_or_flags_change(project, monkeypatch):
    assert (cost(project, "HEAD"), cost(project), len(builds())) == (1000, 1000, 1)
    (project / "results/earlier").mkdir(parents=True)
    for name in ("plan.json", "samples.jsonl"):
        (project / "results/earlier" / name).touch()
    assert (cost(project), len(builds())) == (1000, 1)
    shutil.rmtree(project / "results")
    for number, stated in enumerate((2000, 3000), 2):
        commit(project, cost=stated)
        assert (cost(project), cost(project), len(builds())) == (stated, stated, number)
    cost(project, command="bash ./build.sh")
    monkeypatch.setenv("CFLAGS", "-O0")
    cost(project)
    assert len(builds()) == 5


def test_the_work_tree_is_built_without_what_is_deleted_or_ignored(project):
    (project / ".gitignore").write_text("ignored.ns\n")
    commit(project, gone=20, ignored=300, turned=4)
    (project / "gone.ns").unlink()
    (project / "turned.ns").unlink()
    (project / "turned.ns").mkdir()
    (project / "turned.ns/inner.ns").write_text("5\n")
    assert cost(project) == 1005


def test_submodules_come_from_the_users_own_objects(project, tmp_path):
    inner, library = (stated_project.create(tmp_path / name) for name in ("inner", "library"))
    git(library, *LOCAL, "submodule", "add", inner, "inner")
    commit(library, cost=100)
    git(project, *LOCAL, "submodule", "add", library, "third party")
    git(project, *LOCAL, "submodule", "update", "--init", "--recursive")
    first = commit(project)
    commit(project / "third party", cost=200)
    second = commit(project)
    for upstream in (inner, library):
        shutil.rmtree(upstream)
    (project / "third party/inner/cost.ns").write_text("1005\n")
    before = snapshot(project)
    assert [cost(project, each) for each in (first, second, None)] == [2100, 2200, 2205]
    assert snapshot(project) == before

    git(project, "update-index", "--cacheinfo", f"160000,{'1' * 40},third party")
    git(project, "commit", "--quiet", "--no-gpg-sign", "--message", "Not fetched")
    with pytest.raises(BuildFailed, match="third party lacks the commit 1111"):
        cost(project, "HEAD")
    git(project, "rm", "--quiet", "--force", "third party")
    assert cost(project, first, "bash ./build.sh") == 2100


def test_a_shallow_clone_builds_from_a_hook_and_has_its_tags(project, tmp_path, monkeypatch):
    commit(project, cost=7)
    git(project, "tag", "--annotate", "--message", "One", "v1")
    git(tmp_path, "clone", "--quiet", "--depth", "1", project.as_uri(), "shallow")
    shallow = tmp_path / "shallow"
    monkeypatch.setenv("GIT_INDEX_FILE", str(shallow / ".git/index"))
    monkeypatch.setenv("GIT_DIR", str(shallow / ".git"))
    before = snapshot(shallow)
    assert cost(shallow, "v1", "[[ $(git describe) == v1 ]] && git log && bash build.sh") == 7
    assert snapshot(shallow) == before
    with pytest.raises(InputError, match="shallow"):
        cost(shallow, "HEAD~")


def test_a_partial_clone_is_never_built_with_files_missing(project, tmp_path):
    commit(project, cost=7)
    git(project, "config", "uploadpack.allowFilter", "true")
    git(tmp_path, "clone", "--quiet", "--filter=blob:none", project.as_uri(), "partial")
    with pytest.raises(InputError, match="partial clone"):
        cost(tmp_path / "partial", "HEAD~")


def test_the_cache_keeps_the_latest_trees_and_those_in_use(cache, monkeypatch):
    def fill(space):
        (space.path / "program").write_bytes(os.urandom(8192))
        return build_cache.Made()

    monkeypatch.setattr(build_cache, "MAX_BYTES", 1)
    with build_cache.cached_tree("used", fill):
        for key in "abcdef":
            with build_cache.cached_tree(key, fill):
                pass
    assert {path.stem for path in (cache / "builds").iterdir()} == {*"cdef", "used"}


def test_a_program_that_neither_side_finds_is_refused(project, bytelab):
    (project / "bench.toml").write_text(stated_project.EXPERIMENT.replace("./program", "program"))
    assert "write ./program" in bytelab("gate", "HEAD", *OPTIONS, cwd=project, status=2).stderr
