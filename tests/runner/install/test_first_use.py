"""Building in the cache, with the real Makefile a family of two tiny programs and a keeper."""

import os
import shutil

import pytest

from bytelab.install import revision
from bytelab.install.first_use import (
    KEEPER,
    build_keeper,
    build_programs,
    build_workloads,
    programs_folder,
)
from bytelab.install.programs import named_in, recipes
from bytelab_analysis.errors import InputError
from scratch import AWKWARD, ROOT, commit_all, git, programs, run

TOOLS = ["as", "cc", "find", "head", "install", "ld", "make", "mkdir", "mv"]
FAKE_CARGO = "mkdir -p build/cargo/release && echo >build/cargo/release/tiny-rust"


@pytest.fixture
def source(tmp_path, monkeypatch):
    folder = tmp_path / AWKWARD / "source"
    family = folder / "workloads/tiny"
    (family / "rust").mkdir(parents=True)
    for name in ("Makefile", "Cargo.toml", "Cargo.lock"):
        shutil.copyfile(ROOT / name, folder / name)
    (family / "tiny.c").write_text("int main(void) { return 7; }\n")
    (family / "build.mk").write_text(
        "$(eval $(call c-program,tiny,tiny,tiny.c))\n"
        "$(eval $(call rust-program,tiny,tiny-rust,tiny/rust))\n"
    )
    (folder / "tools/keeper").mkdir(parents=True)
    shutil.copy(ROOT / "tools/keeper/build.mk", folder / "tools/keeper")
    write_keeper(folder, status=3)
    path = programs(tmp_path / "bin", TOOLS, {"cargo": FAKE_CARGO, "rustc": ""})
    monkeypatch.setenv("PATH", str(path))
    monkeypatch.delenv("CC", raising=False)
    return folder


def write_keeper(source, status):
    (source / "tools/keeper/keeper.c").write_text(f"int main(void) {{ return {status}; }}\n")


def keeper(source):
    return build_keeper(source, source.parent / "cache")


def build(source):
    return build_workloads(source, source.parent / "cache", "workloads")


def test_the_first_use_builds_outside_the_sources_and_the_second_is_silent(source, capsys):
    before = set(source.rglob("*"))
    assert run(build(source) / "tiny", check=False).returncode == 7
    assert "building the workloads" in capsys.readouterr().err
    assert (build(source) / "tiny-rust").exists()
    assert capsys.readouterr().err == ""
    assert set(source.rglob("*")) == before


def test_changed_sources_never_get_an_old_build(source):
    build(source)
    (source / "workloads/tiny/tiny.c").write_text("int main(void) { return 8; }\n")
    assert run(build(source) / "tiny", check=False).returncode == 8


def test_without_cargo_the_rest_is_built_and_rust_follows_later(source, tmp_path, capsys):
    (tmp_path / "bin/cargo").rename(tmp_path / "cargo")
    assert [path.name for path in build(source).glob("tiny*") if not path.suffix] == ["tiny"]
    assert "no cargo" in capsys.readouterr().err
    (tmp_path / "cargo").rename(tmp_path / "bin/cargo")
    assert (build(source) / "tiny-rust").exists()


@pytest.mark.parametrize("tool", ["cc", "make"])
@pytest.mark.parametrize("first_use", [build, keeper])
def test_a_missing_build_tool_is_named_with_the_remedy(source, tmp_path, first_use, tool):
    (tmp_path / "bin" / tool).unlink()
    with pytest.raises(InputError, match=rf"needs {tool}; .*build-essential"):
        first_use(source)


def test_a_failed_build_shows_the_compilers_words_each_time(source):
    (source / "workloads/tiny/tiny.c").write_text("#error planted\n")
    for _ in range(2):
        with pytest.raises(InputError, match="planted"):
            build(source)


def test_an_unusable_cache_is_named_with_the_remedy(source):
    (source.parent / "cache").touch()
    with pytest.raises(InputError, match="XDG_CACHE_HOME"):
        build(source)


def test_the_workloads_come_with_the_tools(source):
    assert run(build(source) / KEEPER, check=False).returncode == 3


def test_the_keeper_is_built_alone_in_silence_and_outside_the_sources(source, capsys):
    before = set(source.rglob("*"))
    built = keeper(source)
    assert run(built, check=False).returncode == 3
    assert list(built.parent.iterdir()) == [built]
    assert (set(source.rglob("*")), capsys.readouterr().err) == (before, "")


def test_a_keeper_that_was_built_is_found_without_build_tools_as_in_a_guest(source, monkeypatch):
    built = keeper(source)
    monkeypatch.setenv("PATH", "/nonexistent")
    assert keeper(source) == built


@pytest.mark.parametrize("edited", ["tools/keeper/keeper.c", "tools/keeper/build.mk", "Makefile"])
def test_a_checkouts_keeper_is_taken_until_it_is_stale(source, edited):
    run("make", "tools", cwd=source)
    own = source / "build/bin" / KEEPER
    assert keeper(source) == own
    os.utime(source / edited, (own.stat().st_mtime + 1,) * 2)
    assert keeper(source).is_relative_to(source.parent / "cache")


def test_a_changed_keeper_never_gets_an_old_build(source):
    keeper(source)
    write_keeper(source, status=4)
    assert run(keeper(source), check=False).returncode == 4


def test_without_a_cache_the_keeper_goes_to_the_checkouts_build_or_the_remedy_is_named(source):
    (source.parent / "cache").touch()
    assert keeper(source).is_relative_to(source / "build")
    shutil.rmtree(source / "build")
    (source / "build").touch()
    with pytest.raises(InputError, match="XDG_CACHE_HOME"):
        keeper(source)


def test_a_new_run_does_not_make_the_revision_dirty_but_an_edit_does(tmp_path):
    (tmp_path / "Makefile").touch()
    head = git(commit_all(tmp_path), "rev-parse", "HEAD")
    (tmp_path / "results").mkdir()
    (tmp_path / "results/samples.jsonl").touch()
    assert revision.describe(tmp_path) == head
    (tmp_path / "Makefile").write_text("edited")
    assert revision.describe(tmp_path) == f"{head}-dirty"


def test_sources_unpacked_in_another_repository_do_not_take_its_revision(tmp_path):
    (tmp_path / "lab").mkdir()
    (tmp_path / "lab/Makefile").touch()
    assert revision.describe(commit_all(tmp_path) / "lab") == ""


def build_alone(source, *names):
    folder = programs_folder(source, source.parent / "cache")
    build_programs(source, folder, names)
    return folder


def test_a_program_is_built_alone_and_once_and_the_rest_can_follow(source, capsys):
    folder = build_alone(source, "tiny")
    assert sorted(path.name for path in folder.iterdir()) == ["tiny", "tiny.flags"]
    assert "building tiny" in capsys.readouterr().err
    build_alone(source, "tiny")
    assert capsys.readouterr().err == ""
    assert build(source) == folder


def test_a_rust_program_without_cargo_is_left_out_with_the_remedy(source, tmp_path, capsys):
    (tmp_path / "bin/cargo").unlink()
    assert (build_alone(source, "tiny", "tiny-rust") / "tiny").exists()
    assert "install Rust for tiny-rust" in capsys.readouterr().err


def test_only_a_bare_word_names_a_program_of_the_lab():
    texts = [
        "pipe-write --bytes 1G|pipe-read",
        "./fizzbuzz; fizzbuzz/run; my-io-costs",
        "fsread.py",
    ]
    assert named_in(texts, ROOT) == ["fsread.py", "pipe-read", "pipe-write"]


def test_every_built_workload_has_a_recipe(bin_dir):
    built = {path.name for path in bin_dir.iterdir() if os.access(path, os.X_OK) and path.is_file()}
    assert {name for name in built if not name.startswith(("counter-", "bytelab-keeper"))} <= set(
        recipes(ROOT)
    )
