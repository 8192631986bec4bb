"""A run's kernels in a bundle and in a replay. The trees are fake, and nothing is booted."""

import json
import shlex
import shutil
from dataclasses import replace

import pytest

from authoring import define
from bytelab.bundles.kernels.counts import counts_identical
from bytelab.bundles.kernels.images import check_kernels, pack_kernels, provide_kernels
from bytelab.bundles.kernels.recorded import recorded_kernels
from bytelab.kernels import store
from bytelab.kernels.build import build_kernel
from bytelab.kernels.catalogue import find_kernel
from bytelab.kernels.patch import find_patch
from bytelab.targets.guest.facts import save_build
from bytelab_analysis.errors import InputError
from bytelab_analysis.files.digests import file_sha256
from bytelab_analysis.rundir import MANIFEST, load_run, write_json
from fake_linux import fake_linux, returning, use_private_cache
from patched_kernel import BASE, HEAD, PIPE, patched_run
from scratch import commit_all, git, programs
from synthetic import synthetic_run

UPSTREAM = "https://git.kernel.org/pub/scm/linux/kernel/git/torvalds/linux.git"
PATCHED = returning(pipe_write=2)


def run_on(folder, *names):
    folder.mkdir()
    definitions = define(folder, '[[experiment.cell]]\nname = "a"\ncommand = "true"\n')
    run = synthetic_run(folder / "run", definitions, lambda *_: 1, 1, names)
    for name in names:
        kernel = find_kernel(name)
        run.manifest["targets"][name]["image_sha256"] = file_sha256(kernel.image)
        save_build(kernel, run.path / "kernels" / name)
    write_json(run.path / MANIFEST, run.manifest)
    return load_run(run.path)


@pytest.fixture
def run(tmp_path, monkeypatch):
    """On a commit of upstream's and an uncommitted patch. `upstream` is a copy from before it."""
    use_private_cache(tmp_path, monkeypatch)
    linux = commit_all(fake_linux(tmp_path / "linux", returning(pipe_write=1)))
    shutil.copytree(linux, tmp_path / "upstream")
    git(linux, "remote", "add", "origin", UPSTREAM)
    git(linux, "update-ref", "refs/remotes/origin/master", "HEAD")
    build_kernel(BASE, linux, print)
    (linux / "pipe.c").write_text(PATCHED)
    build_kernel(HEAD, linux, print)
    shutil.rmtree(linux)
    monkeypatch.chdir(tmp_path)
    for name, value in {"COUNT": 1, "KEY_0": f"url.{tmp_path}/upstream.insteadOf"}.items():
        monkeypatch.setenv(f"GIT_CONFIG_{name}", str(value))
    monkeypatch.setenv("GIT_CONFIG_VALUE_0", UPSTREAM)
    monkeypatch.setenv("GIT_ALLOW_PROTOCOL", "file")
    return run_on(tmp_path / "sent", BASE, HEAD)


@pytest.fixture
def as_reviewer(tmp_path, monkeypatch):
    return lambda: monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "reviewer"))


def carry(run, bundle):
    for name, path in pack_kernels(run, bundle, None).carried.items():
        (bundle / name).parent.mkdir(parents=True, exist_ok=True)
        shutil.copy(path, bundle / name)
    return bundle


def test_another_kernel_under_the_same_name_is_a_difference(run, tmp_path):
    assert not any(vars(check_kernels(run, None)).values())
    build_kernel(HEAD, fake_linux(tmp_path / "other", returning(pipe_write=3)), print)
    [difference] = check_kernels(run, None).differences
    assert f"kernel {HEAD} (" in difference
    assert "is another image here" in difference


def test_carried_images_need_consent_and_get_no_name(run, tmp_path, as_reviewer):
    bundle = carry(run, tmp_path / "bundle")
    as_reviewer()
    findings = check_kernels(run, bundle)
    assert (len(findings.foreign), findings.differences) == (2, [])
    kernels = provide_kernels(run, bundle, tmp_path / "private")
    assert list(find_patch(kernels[BASE], kernels[HEAD])) == ["pipe_write"]
    assert not store.store_dir().exists()
    next(bundle.glob("kernels/*/bzImage")).write_text("swapped")
    assert len(check_kernels(run, bundle).differences) == 1


def test_the_printed_command_rebuilds_the_images(run, bytelab, as_reviewer, tmp_path):
    bytelab("bundle", run.path, "--out", "a bundle.tar.gz")
    as_reviewer()
    refusal = bytelab("replay", "a bundle.tar.gz", "--dry-run", status=2).stderr
    [command] = [line for line in refusal.splitlines() if "bytelab kernel rebuild" in line]
    assert bytelab(*shlex.split(command)[1:]).stderr.count("the same image") == 2
    findings = check_kernels(run, None)
    assert (len(findings.foreign), findings.differences, store.source_tags()) == (2, [], {})
    assert provide_kernels(run, None, tmp_path)[HEAD].image.read_text() == PATCHED


def test_under_nix_a_replay_rebuilds_and_checks(run, tmp_path, as_reviewer, monkeypatch):
    as_reviewer()
    monkeypatch.setenv("BYTELAB_FLAKE", "path:/flake")
    findings = check_kernels(run, None)
    assert (len(findings.foreign), findings.differences) == (2, [])
    assert not store.store_dir().exists()
    assert provide_kernels(run, None, tmp_path)[HEAD].image.read_text() == PATCHED
    run.manifest["targets"][HEAD]["image_sha256"] = "0" * 64
    for _ in range(2):
        with pytest.raises(InputError, match="came out as another image"):
            provide_kernels(run, None, tmp_path)


def test_the_flakes_kernel_is_built_after_the_check_and_compared(tmp_path, monkeypatch):
    use_private_cache(tmp_path, monkeypatch)
    (output := tmp_path / "output").mkdir()
    for name in ("bzImage", "config"):
        (output / name).write_text("first")
    nix = programs(tmp_path / "bin", fake={"nix": f": >{tmp_path}/built; echo {output}"})
    monkeypatch.setenv("PATH", str(nix), prepend=":")
    monkeypatch.setenv("BYTELAB_FLAKE", "path:/flake")
    run = run_on(tmp_path / "sent", "stock")
    (tmp_path / "built").unlink()
    assert not check_kernels(run, None).differences
    assert not (tmp_path / "built").exists()
    assert provide_kernels(run, None, tmp_path)["stock"].folder == output
    (output / "bzImage").write_text("second")
    with pytest.raises(InputError, match="another nixpkgs"):
        provide_kernels(run, None, tmp_path)


def test_a_kernel_without_a_recipe_is_carried_and_says_what_it_lacks(run, tmp_path):
    (run.path / f"kernels/{HEAD}.recipe.json").unlink()
    packing = pack_kernels(run, tmp_path, None)
    assert len(packing.carried) == 4
    assert [gap.partition(",")[0] for gap in packing.gaps] == [
        f"Kernel {HEAD} cannot be built again: it has no recipe"
    ]


def test_an_image_that_was_compiled_with_a_secret_is_not_carried(run, tmp_path, monkeypatch):
    monkeypatch.setenv("API_TOKEN", secret := "s3cr3t-9f8e7d6c5b4a")
    (tree := tmp_path / "upstream").joinpath("pipe.c").write_text(f'char key[] = "{secret}";\n')
    build_kernel("stock@leak", tree, print)
    packing = pack_kernels(run_on(tmp_path / "leak", "stock@leak"), tmp_path, None)
    assert not packing.carried
    assert "is left out" in packing.gaps[-1]


def test_a_recipes_words_cannot_steer_a_command_or_a_path(run):
    path = run.path / f"kernels/{HEAD}.recipe.json"
    recipe = json.loads(path.read_text())
    for field, word in (("url", "ext::sh"), ("commit", "--upload-pack=x"), ("package", "../x")):
        path.write_text(json.dumps(recipe | {"base": recipe["base"] | {field: word}}))
        with pytest.raises(InputError, match=field):
            check_kernels(run, None)
    run.manifest["targets"][BASE]["image_sha256"] = "../../x"
    with pytest.raises(InputError, match="digest"):
        recorded_kernels(run)


def test_a_replay_says_which_counts_differ_by_how_much_and_why(tmp_path):
    old = patched_run(tmp_path / "old", {"a": PIPE, "b": PIPE})
    assert "are identical" in counts_identical(old, old)
    new = load_run(old.path)
    moved = next(s for s in new.samples if (s.cell, s.target, s.control) == ("b", HEAD, False))
    moved.metrics["locked"] += 1
    new.manifest["targets"][HEAD]["qemu"] = "10.0"
    sentence = counts_identical(old, new)
    assert f"pipes/b on {HEAD} by up to 0.0061% (locked 16,384 and then 16,385)" in sentence
    assert "QEMU (None and then 10.0)" in sentence
    assert "pipes/a" not in sentence
    assert "not counted again" in counts_identical(old, replace(old, samples=old.samples[1:]))
