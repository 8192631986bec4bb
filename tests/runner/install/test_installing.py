"""Installs the lab as a user would, in folders with spaces and accents, and measures with it."""

import json
import os
import shutil
import sys
import sysconfig
from pathlib import Path

import pytest

from bytelab.install import lab
from bytelab.install.first_use import KEEPER
from scratch import AWKWARD, ROOT, clone, git, run

pytestmark = pytest.mark.slow

SHORT = ["--quick", "--rounds", "1", "--no-profile", "--only", "pipe-ladder"]
SHORT += ["--only", "fsread-languages"]


@pytest.fixture(scope="module")
def env(tmp_path_factory):
    """A user with an empty cache, but for the set-up's tools, and no virtual environment."""
    cache = tmp_path_factory.mktemp("cache") / AWKWARD
    (cache / "bytelab").mkdir(parents=True)
    (lab.cache_dir() / "tools").mkdir(parents=True, exist_ok=True)
    (cache / "bytelab/tools").symlink_to(lab.cache_dir() / "tools")
    folders = [f for f in os.get_exec_path() if Path(f) != Path(sys.executable).parent]
    folders.insert(0, str(Path(shutil.which("cargo")).resolve().parent))
    ours = ("VENV", "BYTELAB_BIN", "MAKEFLAGS", "PYTHONPATH")
    inherited = {name: value for name, value in os.environ.items() if name not in ours}
    return inherited | {"XDG_CACHE_HOME": str(cache), "PATH": os.pathsep.join(folders)}


def new_environment(folder: Path) -> Path:
    """It borrows pip and the lab's dependencies from this one, but not the lab."""
    run(sys.executable, "-m", "venv", "--without-pip", folder)
    (site,) = folder.glob("lib/python*/site-packages")
    (site / "borrowed.pth").write_text(sysconfig.get_path("purelib"))
    return folder / "bin"


def assert_measured(folder: Path, revision: str):
    manifest = json.loads((folder / "manifest.json").read_text())
    assert (manifest["source"]["revision"], manifest["source"]["dirty"]) == (revision, False)
    assert manifest["source"]["lock_sha256"]
    assert manifest["tools"]["inferno-flamegraph"]
    samples = map(json.loads, (folder / "samples.jsonl").read_text().splitlines())
    cells = " ".join(sample["cell"] for sample in samples if sample["status"] == "ok")
    assert all(word in cells for word in ("write", "rust", "python")), cells
    assert (folder / "report/index.html").is_file()


def install(way: str, checkout: Path, tmp_path: Path) -> Path:
    """Returns the folder of the new environment's programs, and removes the checkout."""
    scripts = new_environment(tmp_path / AWKWARD / "venv")
    pip = [scripts / "python", "-m", "pip"]
    alone = ["--no-deps", "--no-build-isolation", "--no-index"]
    if way == "wheel":
        run(*pip, "wheel", *alone, "--wheel-dir", tmp_path, checkout)
        (package,) = tmp_path.glob("*.whl")
    elif way == "source package":
        run(sys.executable, "-m", "hatchling", "build", "-t", "sdist", "-d", tmp_path, cwd=checkout)
        (package,) = tmp_path.glob("*.tar.gz")
    else:
        package = f"git+{checkout.as_uri()}"
    run(*pip, "install", *alone, "--ignore-installed", package)
    shutil.rmtree(checkout)
    return scripts


@pytest.mark.parametrize("way", ["wheel", "git URL"])
def test_an_installed_copy_measures_with_the_checkout_gone(way, env, tmp_path):
    checkout = clone(tmp_path / "checkout")
    revision = git(checkout, "rev-parse", "HEAD")
    scripts = install(way, checkout, tmp_path)

    done = run(scripts / "bytelab", "bench-all", *SHORT, cwd=tmp_path / AWKWARD, env=env)

    (made,) = (tmp_path / AWKWARD).glob("results/*")
    assert_measured(made, revision)
    assert str(ROOT) not in done.stderr
    assert list(Path(env["XDG_CACHE_HOME"]).glob("bytelab/workloads/*/build/bin/pipe-write"))


def test_measure_builds_only_what_it_uses(env, tmp_path):
    scripts = install("source package", clone(tmp_path / "checkout"), tmp_path)
    fresh = {"XDG_CACHE_HOME": str(tmp_path / "cache")}

    def built_by(*words):
        run(scripts / "bytelab", "measure", "--rounds", "1", *words, cwd=tmp_path, env=env | fresh)
        return {path.name for path in tmp_path.glob("cache/bytelab/*/*/build/bin/*")}

    assert built_by("true") == {KEEPER}
    assert built_by("--into", "read", "seq 1000") == {KEEPER, "pipe-read", "pipe.flags"}
    assert not (tmp_path / "cache/bytelab/bin").exists()


def test_make_sets_up_and_measures_from_a_read_only_checkout(env, tmp_path):
    checkout = clone(tmp_path / AWKWARD)
    # A mount, because file permissions do not stop root.
    script = 'mount --bind -o ro "$0" "$0" && cd "$0" && exec "$@"'
    read_only = ["unshare", "--map-current-user", "--keep-caps", "--mount", "sh", "-c", script]
    if run(*read_only, checkout, "true", check=False).returncode:
        pytest.skip("this machine allows no private mounts")

    arguments = " ".join([*SHORT, "--out", str(tmp_path / "run")])
    run(*read_only, checkout, "make", "bench-all", f"ARGS={arguments}", env=env)

    assert_measured(tmp_path / "run", git(checkout, "rev-parse", "HEAD"))
