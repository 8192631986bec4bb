"""Really runs the flake, with a real Nix, against ci/nixpkgs-stand-in. It needs no network."""

import json
import os
import platform
import re
import shutil
import sys
import sysconfig
from pathlib import Path

import pytest
from scratch import ROOT, clone, git, programs, run

pytestmark = pytest.mark.nix

COREUTILS = """basename cat chmod cmp cp cut date dd dirname du echo env expr false head id install
    ln ls mkdir mktemp mv nproc printf pwd readlink realpath rm rmdir seq sleep sort stat tail tee
    test timeout touch tr true uname uniq wc yes"""
STDENV = "ar as awk c++ cc diff egrep find g++ gcc grep ld make nm ranlib sed xargs"
PACKAGES = {
    "bash": "bash sh",
    "cargo": "cargo",
    "coreutils": COREUTILS,
    "e2fsprogs": "",
    "gitMinimal": "git",
    "hyperfine": "hyperfine",
    "inferno": "inferno-collapse-perf inferno-diff-folded inferno-flamegraph",
    "jemalloc": "",
    "perf": "perf",
    "pv": "pv",
    "python3": "",
    "qemu_test": "",
    "rustc": "rustc",
    "stdenv": STDENV,
    "strace": "strace",
    "sysbench": "sysbench",
    "util-linux": "lscpu setpriv taskset",
}


def make_stand_in(folder: Path) -> Path:
    for package, names in PACKAGES.items():
        programs(folder / "host" / package / "bin", names.split())
    host = {
        "system": f"{platform.machine()}-linux",
        "folder": str(folder / "host"),
        "packages": list(PACKAGES),
        "python": os.path.realpath(sys.executable),
        "sitePackages": sysconfig.get_path("purelib"),
        "environment": {
            "CARGO_HOME": os.environ.get("CARGO_HOME", str(Path.home() / ".cargo")),
            "RUSTUP_HOME": os.environ.get("RUSTUP_HOME", str(Path.home() / ".rustup")),
            "CARGO_NET_OFFLINE": "true",
        },
    }
    stand_in = shutil.copytree(ROOT / "ci/nixpkgs-stand-in", folder / "nixpkgs")
    (stand_in / "host.json").write_text(json.dumps(host))
    return stand_in


@pytest.fixture(scope="module")
def checkout(tmp_path_factory):
    return clone(tmp_path_factory.mktemp("checkout"))


@pytest.fixture(scope="module")
def nix(tmp_path_factory, checkout):
    """Nix with a private store, and a PATH without the lab's tools: the flake must bring them."""
    folder = tmp_path_factory.mktemp("nix")
    assert shutil.which("nix"), "run `make test-nix`, which provides Nix"
    override = ["--override-input", "nixpkgs", f"path:{make_stand_in(folder)}"]
    env = {
        "PATH": str(programs(folder / "bin", ["bash", "git", "nix"])),
        "HOME": str(folder),
        "NIX_CONFIG": (ROOT / "ci/offline-nix.conf").read_text(),
        "NIX_STORE_DIR": str(folder / "store"),
        "NIX_STATE_DIR": str(folder / "var"),
        "NIX_LOG_DIR": str(folder / "log"),
        "BYTELAB_LOCK": str(folder / "lock"),
    }

    # A lock of its own, as overriding an input at each call would hide the flake's revision.
    lock = folder / "stand-in.lock"
    run("nix", "flake", "lock", *override, "--output-lock-file", lock, cwd=checkout, env=env)
    options = ["--offline", "--reference-lock-file", lock, "--no-update-lock-file"]

    def call(verb, *words, cwd):
        return run("nix", verb, *options, *words, cwd=cwd, env=env)

    yield call
    run("chmod", "-R", "u+w", folder)


def test_the_report_shows_the_run_that_bench_all_just_made(nix, checkout):
    before = set(checkout.glob("results/*"))
    nix("run", ".#bench-all", "--", "--quick", cwd=checkout)
    (made,) = set(checkout.glob("results/*")) - before
    nix("build", ".#report", cwd=checkout)

    assert made.name in (checkout / "result/index.html").read_text()
    assert made.name in (checkout / "result/report.md").read_text()
    assert git(checkout, "status", "--porcelain", "--", ":!results") == ""

    manifest = (made / "manifest.json").read_text()
    assert git(checkout, "rev-parse", "HEAD") in manifest
    assert all(json.loads(manifest)["tools"].values())
    samples = map(json.loads, (made / "samples.jsonl").read_text().splitlines())
    families = {s["experiment"].split("-")[0] for s in samples if s["status"] == "ok"}
    assert families >= {"fizzbuzz", "fsread", "memcpy", "pipe"}


def test_bench_all_runs_by_url_from_outside_the_checkout(nix, checkout, tmp_path):
    options = ["--quick", "--only", "pipe-ladder", "--rounds", "1", "--no-profile"]
    nix("run", f"git+file://{checkout}#bench-all", "--", *options, cwd=tmp_path)
    (samples,) = tmp_path.rglob("samples.jsonl")
    assert '"status":"ok"' in samples.read_text()
    assert git(checkout, "rev-parse", "HEAD") in samples.with_name("manifest.json").read_text()


def test_the_default_app_is_the_command_line(nix, checkout):
    assert re.search(r"\d+\.\d+", nix("run", ".", "--", "--version", cwd=checkout).stdout)
