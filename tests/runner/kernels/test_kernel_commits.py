"""Kernels from a repository's commits and from its work tree."""

import platform
import shutil

import pytest

from bytelab.kernels import snapshot, store
from bytelab.kernels.build import build_commit, build_kernel, build_tree
from bytelab.kernels.kbuild import BuildError
from bytelab.kernels.mirror import mirror
from bytelab.kernels.patch import find_patch
from bytelab_analysis.errors import InputError
from bytelab_analysis.rundir import PLAN, SAMPLES
from fake_linux import fake_linux, returning, use_private_cache
from scratch import commit_all, git


@pytest.fixture
def linux(tmp_path, monkeypatch):
    """HEAD changes pipe_write, and HEAD~ is its base."""
    use_private_cache(tmp_path, monkeypatch)
    linux = fake_linux(tmp_path / "my línux", returning(pipe_read=1, pipe_write=1))
    (linux / "link").symlink_to("arch")
    (linux / "compile").chmod(0o755)
    commit_all(linux)
    (linux / "pipe.c").write_text(returning(pipe_read=1, pipe_write=2))
    git(linux, "commit", "-qam", "Change pipe_write")
    return linux


def times(folder):
    return {path: path.lstat().st_mtime_ns for path in folder.rglob("*")}


def files(folder):
    return snapshot.hash_folder(folder, "sha1")


@pytest.mark.skipif(platform.machine() != "x86_64", reason="kernels are x86-64")
def test_two_commits_are_built_and_compared_and_the_repository_is_only_read(linux):
    (linux / "Kconfig").touch()  # git would like to refresh its index
    before = times(linux)
    base, head = (build_commit("stock", linux, commit, print) for commit in ("HEAD~", "HEAD"))
    assert list(find_patch(base, head)) == ["pipe_write"]
    assert find_patch(head, build_tree("stock", linux, print)) == {}
    assert times(linux) == before
    assert not store.source_tags()


def test_the_same_content_is_built_once_as_a_commit_a_work_tree_or_a_folder(linux, tmp_path):
    (linux / "new.c").write_text("new")
    (linux / "Kconfig").write_text("changed")
    (linux / "link").unlink()
    said = []
    uncommitted = build_kernel("stock@mine", linux, said.append)
    git(linux, "add", ".")
    git(linux, "commit", "-qm", "More")
    shutil.copytree(linux, tmp_path / "plain", ignore=shutil.ignore_patterns(".git"))
    assert build_commit("stock", linux, "HEAD", said.append).folder == uncommitted.folder
    assert build_tree("stock", tmp_path / "plain", said.append).folder == uncommitted.folder
    assert len(said) == 1


def test_going_back_rewrites_only_the_files_that_differ(linux, tmp_path):
    copy = tmp_path / "copy"
    mirror(snapshot.of_commit(linux, "HEAD"), copy)
    before = times(copy)
    mirror(snapshot.of_commit(linux, "HEAD~"), copy)
    touched = {path.name for path, _ in times(copy).items() - before.items()}
    assert touched == {"pipe.c", ".bytelab-mirror"}


def test_a_file_and_a_folder_can_take_each_others_names(linux, tmp_path):
    base = snapshot.of_commit(linux, "HEAD")
    (linux / "link").unlink()
    (linux / "arch").rename(linux / "link")
    (linux / "arch").symlink_to("link")
    for state in (base, snapshot.of_tree(linux), base):
        mirror(state, tmp_path / "copy")
        (tmp_path / "copy/.bytelab-mirror").rename(tmp_path / "record")
        assert files(tmp_path / "copy") == state.files
        (tmp_path / "record").rename(tmp_path / "copy/.bytelab-mirror")


def test_a_copy_that_was_cut_short_is_read_again(linux, tmp_path):
    copy, base = tmp_path / "copy", snapshot.of_commit(linux, "HEAD")
    mirror(base, copy)
    (linux / "pipe.c").write_text("first")
    moving = snapshot.of_tree(linux)
    (linux / "pipe.c").write_text("second")
    with pytest.raises(BuildError, match="changed while it was being read"):
        mirror(moving, copy)
    (copy / "pipe.c").write_text("half")
    mirror(base, copy)
    assert (copy / "pipe.c").read_text() == returning(pipe_read=1, pipe_write=2)


@pytest.mark.parametrize("mark", ["--assume-unchanged", "--skip-worktree"])
def test_a_change_that_git_status_passes_over_is_built(linux, mark):
    git(linux, "update-index", mark, "pipe.c")
    (linux / "pipe.c").write_text(returning(hidden=1))
    assert build_tree("stock", linux, print).image.read_text() == returning(hidden=1)


def test_a_run_in_the_tree_is_no_change_to_it(linux):
    (linux / "results/first").mkdir(parents=True)
    for name in (PLAN, SAMPLES, "report.md"):
        (linux / "results/first" / name).touch()
    assert snapshot.of_tree(linux).digest == snapshot.of_commit(linux, "HEAD").digest


def test_a_partial_clone_is_not_made_to_fetch(linux, tmp_path):
    git(linux, "config", "uploadpack.allowFilter", "true")
    git(tmp_path, "clone", "-q", "--bare", "--filter=blob:none", linux.as_uri(), "partial")
    before = times(tmp_path / "partial")
    with pytest.raises(InputError, match="full clone"):
        build_commit("stock", tmp_path / "partial", "HEAD", print)
    assert times(tmp_path / "partial") == before


@pytest.mark.parametrize(
    ("name", "content"), [(store.CODE, None), ("config", 'CONFIG_CC_VERSION_TEXT="gcc 2.95"\n')]
)
def test_a_build_without_code_or_by_another_compiler_is_made_again(linux, name, content):
    path = build_commit("stock", linux, "HEAD", print).folder / name
    fresh = path.read_bytes()
    path.unlink()
    if content:
        path.write_text(content)
    build_commit("stock", linux, "HEAD", print)
    assert path.read_bytes() == fresh


def test_no_patch_is_known_across_variants_or_options_or_without_code(linux):
    base = build_commit("stock", linux, "HEAD~", print)
    assert find_patch(base, build_commit("no-mitigations", linux, "HEAD", print)) is None
    head = build_commit("stock", linux, "HEAD", print)
    head.wanted.write_text("CONFIG_PSI=n\n")
    assert find_patch(base, head) is None
    shutil.copy(base.wanted, head.wanted)
    head.code.unlink()
    assert find_patch(base, head) is None
