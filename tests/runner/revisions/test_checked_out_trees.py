"""The gate's trees hold what a checkout in the user's repository would, which is only read."""

import os
import shutil

import pytest

from bytelab.revisions.builds.builder import Builder
from bytelab.revisions.git.repository import Repository
from scratch import commit_all, git, run
from stated_project import snapshot

UPPER = {"filter.up.smudge": "tr a-z A-Z", "filter.up.clean": "tr A-Z a-z"}


@pytest.fixture(autouse=True)
def _own_cache(tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))


def project(folder, **files):
    folder.mkdir()
    for name, text in {"data": "one\n", ".gitattributes": "data filter=up\n", **files}.items():
        (folder / name).write_text(text)
    return commit_all(folder)


def configure(folder, settings, *options):
    for key, value in settings.items():
        git(folder, "config", *options, key, value)


def built(folder, name="HEAD", command="true"):
    """The tree of a commit, or with None a copy of the work tree's, which is not kept."""
    before, repository = snapshot(folder), Repository(folder)
    revision = repository.revision(name) if name else repository.work_tree()
    with Builder(repository, command).open(revision) as build:
        assert snapshot(folder) == before
        if not revision.changes:
            return build.tree
        return shutil.copytree(build.tree, folder.with_name(f"copy-{os.urandom(4).hex()}"), True)


def test_a_filter_applies_and_a_tree_from_before_it_is_not_used(tmp_path):
    folder = project(tmp_path / "r")
    assert (built(folder) / "data").read_text() == "one\n"
    configure(folder, UPPER)
    assert (built(folder) / "data").read_text() == "ONE\n"


def test_included_and_per_worktree_settings_apply(tmp_path):
    folder, other = project(tmp_path / "r"), tmp_path / "other"
    configure(folder, UPPER, "--file", ".git/more")
    configure(folder, {"include.path": "more", "extensions.worktreeConfig": "true"})
    git(folder, "worktree", "add", "--quiet", other)
    configure(other, {"core.autocrlf": "true"}, "--worktree")
    assert (built(folder) / "data").read_bytes() == b"ONE\n"
    assert (built(other) / "data").read_bytes() == b"ONE\r\n"


def test_private_attributes_line_ends_and_links_follow_the_repository(tmp_path):
    folder = project(tmp_path / "r")
    (folder / "link").symlink_to("data")
    commit_all(folder)
    (folder / ".git/info").mkdir(exist_ok=True)
    (folder / ".git/info/attributes").write_text("data text\n")
    configure(folder, {"core.eol": "crlf", "core.symlinks": "false"})
    tree = built(folder)
    assert [(tree / name).read_bytes() for name in ("data", "link")] == [b"one\r\n", b"data"]


def test_a_filter_finds_its_key_its_settings_and_its_ignored_script(tmp_path):
    folder = project(tmp_path / "r", **{".gitignore": "unlock.sh\n"})
    (folder / ".git/git-crypt/keys").mkdir(parents=True)
    (folder / ".git/git-crypt/keys/default").write_text("made-up key\n")
    script = 'cat - "$(git rev-parse --git-dir)/git-crypt/keys/default"; git config crypt.cipher'
    (folder / "unlock.sh").write_text(script)
    configure(folder, {"filter.up.smudge": "sh ./unlock.sh", "crypt.cipher": "none"})
    assert (built(folder) / "data").read_text() == "one\nmade-up key\nnone\n"


def test_replace_refs_apply(tmp_path):
    folder = project(tmp_path / "r", other="two\n")
    git(folder, "replace", "HEAD:data", "HEAD:other")
    assert (built(folder) / "data").read_text() == "two\n"


def test_a_submodule_has_its_own_settings_even_once_it_is_removed(tmp_path):
    folder, module = project(tmp_path / "r"), project(tmp_path / "m")
    git(folder, "-c", "protocol.file.allow=always", "submodule", "--quiet", "add", module, "sub")
    commit_all(folder)
    configure(folder / "sub", UPPER)
    tree = built(folder)
    assert [(tree / name).read_text() for name in ("data", "sub/data")] == ["one\n", "ONE\n"]
    git(folder / "sub", "update-index", "--assume-unchanged", "data")
    (folder / "sub/data").write_text("TWO\n")
    assert (built(folder, None) / "sub/data").read_text() == "TWO\n"
    git(folder, "rm", "--quiet", "--force", "sub")
    commit_all(folder)
    assert (built(folder, "HEAD^", ": again") / "sub/data").read_text() == "ONE\n"


@pytest.mark.parametrize("mark", ["--assume-unchanged", "--skip-worktree"])
def test_a_change_that_git_was_told_to_overlook_is_measured(tmp_path, mark):
    folder = project(tmp_path / "r", same="same\n", gone="gone\n")
    git(folder, "update-index", mark, "data", "same", "gone")
    assert Repository(folder).work_tree().changes == ()
    (folder / "data").write_text("two\n")
    (folder / "gone").unlink()
    tree = built(folder, None)
    assert (tree / "data").read_text() == "two\n"
    assert (tree / "gone").exists() == (mark == "--skip-worktree")


def test_what_a_sparse_checkout_leaves_out_is_on_both_sides(tmp_path):
    folder = project(tmp_path / "r")
    (folder / "far").mkdir()
    (folder / "far/file").touch()
    commit_all(folder)
    git(folder, "sparse-checkout", "set", "--sparse-index", "near")
    (folder / "data").write_text("two\n")
    assert not (folder / "far").exists()
    assert all((built(folder, name) / "far/file").exists() for name in ("HEAD", None))


def test_tags_arrive_where_reftable_is_the_default(tmp_path, monkeypatch):
    if run("git", "init", "--ref-format=reftable", tmp_path / "probe", check=False).returncode:
        pytest.skip("needs git 2.45")
    monkeypatch.setenv("GIT_DEFAULT_REF_FORMAT", "reftable")
    folder = project(tmp_path / "r")
    git(folder, "tag", "--annotate", "--no-sign", "--message", "One", "v1")
    assert (built(folder, command="git describe >version") / "version").read_text() == "v1\n"


@pytest.mark.skipif(not shutil.which("git-lfs"), reason="needs git-lfs")
def test_lfs_files_have_their_content(tmp_path):
    folder = project(tmp_path / "r", **{".gitattributes": "big filter=lfs -text\n"})
    git(folder, "lfs", "install", "--local", "--skip-repo")
    (folder / "big").write_text("large\n")
    commit_all(folder)
    (folder / "big").write_text("other\n")
    os.utime(folder / "big", (1, 1))
    assert [(built(folder, n) / "big").read_text() for n in ("HEAD", None)] == [
        "large\n",
        "other\n",
    ]
