"""What a clone and a source package hold."""

import re
import subprocess
import sys
import tarfile
import tomllib

import pytest

from bytelab.bundles.reading import open_run
from scratch import ROOT, git, run

pytestmark = pytest.mark.skipif(not (ROOT / ".git").exists(), reason="needs a git checkout")


def test_the_tracked_files_come_to_under_6_mb():
    """The sizes are those of the index, where a run that bench-all only marked for Nix is empty."""
    blobs = [line.split()[1] for line in git(ROOT, "ls-files", "--stage").splitlines()]
    command = ["git", "-C", ROOT, "cat-file", "--batch-check=%(objectsize)"]
    sizes = subprocess.check_output(command, input="\n".join(blobs), text=True)
    assert sum(map(int, sizes.split())) < 6_000_000


def test_the_tracked_runs_are_whole_clean_and_name_no_user():
    names = git(ROOT, "ls-files", "results/*.tar.xz").splitlines()
    assert names
    for name in names:
        with tarfile.open(ROOT / name) as tar:
            assert {(each.uid, each.gid, each.uname, each.gname) for each in tar} == {
                (0, 0, "", "")
            }
        with open_run(ROOT / name) as tracked:
            assert name == f"results/{tracked.name}.tar.xz"
            assert (tracked.partial, tracked.manifest["source"]["dirty"]) == (False, False)
            for file in (path for path in tracked.path.rglob("*") if path.is_file()):
                assert not re.search(rb"/(home|root|tmp)/", file.read_bytes()), file.name


def test_a_source_package_holds_no_run(tmp_path):
    run(sys.executable, "-m", "hatchling", "build", "-t", "sdist", "-d", tmp_path, cwd=ROOT)
    with tarfile.open(*tmp_path.glob("*.tar.gz")) as package:
        names = {name.partition("/")[2] for name in package.getnames()}
    assert {"tools/keeper/keeper.c", "analysis/bytelab_analysis/results/result.py"} <= names
    assert not [name for name in names if name.startswith("results/")]


def test_every_python_dependency_has_nixpkgs_version_and_a_lowest_one():
    """`make test-versions` and `make test-nix` would take the environment's own in silence."""
    required = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]["dependencies"]
    pinned = re.findall(r"^([\w-]+)==", (ROOT / "ci/nixpkgs-python.txt").read_text(), re.M)
    assert [requirement.partition(">=")[0] for requirement in required] == pinned
