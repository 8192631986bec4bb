"""What a build records of its source, and that the record gives the same tree back."""

import random
import shutil
import tarfile

import pytest

from bytelab.kernels import snapshot, sources
from bytelab.kernels.bases import trace_source
from bytelab.kernels.build import build_tree
from bytelab.kernels.diff import apply_diff, make_diff
from bytelab.kernels.recipe import DIFF, RECIPE, Recipe, keep_recipe, read_recipe
from bytelab_analysis.errors import InputError
from fake_linux import MAKEFILE, fake_linux, returning, use_private_cache
from scratch import commit_all, git

UPSTREAM = "https://git.kernel.org/pub/scm/linux/kernel/git/netdev/net-next.git"


@pytest.fixture
def linux(tmp_path, monkeypatch):
    use_private_cache(tmp_path, monkeypatch)
    return fake_linux(tmp_path / "linux", returning(pipe_write=1))


def commit(linux, value):
    (linux / "pipe.c").write_text(returning(pipe_write=value))
    return git(commit_all(linux), "rev-parse", "HEAD")


def trace(tree):
    return trace_source(snapshot.of_tree(tree))


def test_a_diff_turns_any_tree_into_any_other_even_inside_another_repository(tmp_path):
    git(tmp_path, "init", "--quiet")
    rng = random.Random(1)
    names = ["a", "b/c", 'q"uo\\te', "sp ace", "é\udcff", "new\nline", "-dash"]
    contents = [b"", b"text\n", b"no end", b"crlf\r\n", b"space \n\n\n", b"\0\xff", b"$Id$\n"]
    for number in range(12):
        sides = [
            {
                name: (mode, b"a" if mode == "120000" else rng.choice(contents))
                for name in rng.sample(names, 4)
                for mode in [rng.choice(["100644", "100755", "120000"])]
            }
            | {".gitattributes": ("100644", b"* text eol=crlf ident\n")}
            for _ in range(2)
        ]
        (tree := tmp_path / str(number)).mkdir()
        apply_diff(make_diff({}, sides[0]), tree)
        apply_diff(make_diff(*sides), tree)
        files = snapshot.hash_folder(tree, "sha1")
        found = dict(snapshot.Snapshot(tree, files, frozenset(files)).read(files))
        assert {name: (files[name][:6], found[name]) for name in files} == sides[1]


@pytest.mark.parametrize("name", ["../outside", "link/outside"])
def test_a_diff_cannot_write_outside_its_tree(linux, tmp_path, name):
    (linux / "link").symlink_to(tmp_path)
    diff = make_diff({}, {"NAME": ("100644", b"x\n")}).replace(b"NAME", name.encode())
    with pytest.raises(InputError):
        apply_diff(diff, linux)
    assert not (tmp_path / "outside").exists()


def test_the_base_is_the_newest_commit_that_others_can_get(linux):
    root, release, upstream, pushed = (commit(linux, n) for n in range(1, 5))
    head = commit(linux, 5)
    assert trace(linux)[0].base.commit == root
    git(linux, "remote", "add", "fork", "https://me:hunter2@example.invalid/linux.git")
    git(linux, "update-ref", "refs/remotes/fork/main", pushed)
    git(linux, "tag", "v6.12", release)
    assert (trace(linux)[0].base.commit, trace(linux)[0].base.url) == (release, "")
    git(linux, "remote", "add", "net", UPSTREAM.replace("https", "git"))
    git(linux, "update-ref", "refs/remotes/net/main", upstream)
    (linux / "new.c").write_text("uncommitted\n")
    recipe, diff = trace(linux)
    assert (recipe.base.commit, recipe.base.url, recipe.commit) == (upstream, UPSTREAM, head)
    assert all(part in diff for part in (b"-int pipe_write(void) { return 3", b"+uncommitted"))


def test_a_tree_without_git_is_compared_with_debians_tarball(linux, tmp_path, monkeypatch):
    (linux / "Makefile").write_text(f"VERSION = 6\nPATCHLEVEL = 12\n{MAKEFILE}")
    (linux / ".gitignore").write_text("*.o\n/*\n!/debian/\n")
    monkeypatch.setattr(sources, "packaged_source", lambda series: tmp_path / f"{series}.tar")
    assert "no diff" in trace(linux)[0].gaps[0]
    with tarfile.open(tmp_path / "6.12.tar", "w") as tarball:
        tarball.add(linux, "linux")
    pristine = shutil.copytree(linux, tmp_path / "pristine")
    (linux / "pipe.c").write_text(returning(pipe_write=2))
    (linux / "arch/new.c").write_text("new\n")
    (linux / "dropped").unlink()
    patched = snapshot.of_tree(linux).digest
    (linux / "pipe.o").write_text("built in place")
    recipe, diff = trace(linux)
    apply_diff(diff, pristine)
    assert (recipe.base.tarball, snapshot.of_tree(pristine).digest) == ("6.12.tar", patched)


def test_nothing_private_reaches_a_runs_recipe(linux, tmp_path, monkeypatch):
    secret = "s3cr3t-9f8e7d6c5b4a"
    monkeypatch.setenv("HOME", str(tmp_path / "alice"))
    monkeypatch.setenv("DEPLOY_TOKEN", secret)
    commit(linux, 1)
    (linux / "pipe.c").write_text(f"// {secret} {tmp_path}/alice/notes\n")
    (linux / "blob").write_bytes(b"\0" + secret.encode())
    (linux / "key").write_text("-----BEGIN RSA PRIVATE KEY-----\nMIIEvQIBADANBgkq\n")
    (linux / ".env").write_text("A=b\n")
    (linux / "credentials.json").write_text("{}\n")
    recipe, diff = trace(linux)
    options = {"CONFIG_INITRAMFS_SOURCE": f'"{tmp_path}/alice/root"'}
    keep_recipe(Recipe(recipe.base, options=options, gaps=recipe.gaps), diff, tmp_path / "k")
    kept = (tmp_path / f"k.{DIFF}").read_text() + (tmp_path / f"k.{RECIPE}").read_text()
    assert not any(word in kept for word in (secret, "alice", "MIIE", "A=b", "binary patch"))
    left_out, *replaced = read_recipe(tmp_path / f"k.{RECIPE}").gaps
    assert left_out.endswith(": .env, blob, credentials.json, key")
    assert len(replaced) == 2


def test_nothing_of_the_caller_reaches_a_build(bytelab, linux, tmp_path, monkeypatch):
    """The image holds its configuration, in which Kconfig notes the rustc and pahole it finds."""
    probe = '(umask; env; echo "$RUSTC $PAHOLE"; git -C $1 rev-parse HEAD) 2>/dev/null || true'
    (linux / "compile").write_text(
        f"({probe}) | grep -v ^M.*FLAGS= | sort > $1/arch/x86/boot/bzImage"
    )
    first = build_tree("stock", linux, print)
    image = first.image.read_text()
    shutil.rmtree(first.folder)
    commit_all(tmp_path / "cache")
    for name in ("KBUILD_BUILD_USER", "KCFLAGS", "LOCALVERSION", "TZ", "LANG", "RUSTC"):
        monkeypatch.setenv(name, "other")
    bytelab("kernel", "build", "stock", "--source", linux, umask=0o077)
    assert first.image.read_text() == image
    assert "/nonexistent /nonexistent" in image
