"""Really runs the flake, with a real Nix, against ci/nixpkgs-stand-in. It needs no network."""

import json
import os
import platform
import re
import shlex
import shutil
import sys
import sysconfig
from pathlib import Path

import pytest

from bytelab.install.first_use import KEEPER
from bytelab_analysis.rundir import load_run
from bytelab_analysis.summary import Summary
from scratch import ROOT, clone, git, programs, run

pytestmark = pytest.mark.nix

STAND_IN = ROOT / "ci/nixpkgs-stand-in"
SHORT = ["--quick", "--only", "pipe-ladder", "--rounds", "1", "--no-profile"]
COREUTILS = """basename cat chmod cmp cp cut date dd dirname du echo env expr false head id install
    ln ls mkdir mktemp mv nproc printf pwd readlink realpath rm rmdir seq sleep sort stat tail tee
    test timeout touch tr true uname uniq wc yes"""
STDENV = "ar as awk c++ diff egrep find g++ gcc grep ld make nm ranlib sed xargs"
PACKAGES = {
    "bash": "bash sh",
    "binutils-unwrapped": "addr2line c++filt objdump",
    "cargo": "cargo",
    "clang": "clang",
    "coreutils": COREUTILS,
    "e2fsprogs": "",
    "gitMinimal": "git",
    "hyperfine": "hyperfine",
    "inferno": "inferno-collapse-perf inferno-diff-folded inferno-flamegraph",
    "jemalloc": "",
    "liburing": "",
    "mimalloc": "",
    "musl": f"musl-gcc {platform.machine()}-linux-gnu-gcc",
    "perf": "perf",
    "pv": "pv",
    "python3": "",
    "qemu_test": "",
    "rustc": "rustc",
    "stdenv": STDENV,
    "sysbench": "sysbench",
    "util-linux": "lscpu setpriv taskset",
}


def make_stand_in(folder: Path) -> Path:
    for package, names in PACKAGES.items():
        programs(folder / "host" / package / "bin", names.split())
    programs(folder / "host/stdenv/bin", fake={"cc": (STAND_IN / "cc.sh").read_text()})
    installed = run("/sbin/ldconfig", "--print-cache").stdout
    for allocator in ("jemalloc", "mimalloc"):
        library = folder / "host" / allocator / f"lib/lib{allocator}.so"
        library.parent.mkdir()
        library.symlink_to(re.findall(rf"=> (\S+/lib{allocator}\.so\.\d+)", installed)[0])
    (folder / "host/python3/bin/python3").symlink_to(os.path.realpath(sys.executable))
    libraries = Path(sys.prefix, "libraries-nixpkgs")
    assert libraries.is_dir(), "run `make test-nix`, which provides nixpkgs' Python libraries"
    host = {
        "libraries": str(libraries),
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
    stand_in = shutil.copytree(STAND_IN, folder / "nixpkgs")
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

    # The lab calls `nix build` for an environment, and must get the stand-in too.
    wrapper = f"""[[ " $* " == *" {lock} "* ]] || set -- "$@" {shlex.join(map(str, options))}
        exec {shlex.quote(shutil.which("nix"))} "$@" """
    programs(folder / "bin", fake={"nix": wrapper})

    def call(verb, *words, cwd, extra_env=None, check=True):
        given = env | (extra_env or {})
        return run("nix", verb, *options, *words, cwd=cwd, env=given, check=check)

    call.env = env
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
    assert not any("was not found" in p.read_text() for p in made.glob("profiles/*.json"))


def test_the_report_shows_a_compressed_run_under_its_name(nix, tmp_path):
    nix("build", ".#report", cwd=clone(tmp_path))
    archives = list(tmp_path.glob("results/*.tar.xz"))
    assert archives
    page = (tmp_path / "result/index.html").read_text()
    assert max(archives).name.removesuffix(".tar.xz") in page
    assert ".tar.xz" not in page


def test_the_packages_closure_holds_no_run_and_its_flake_still_builds(nix, checkout):
    package = nix("build", "--no-link", "--print-out-paths", ".", cwd=checkout).stdout.strip()
    closure = nix("path-info", "--recursive", package, cwd=checkout).stdout.split()
    (flake,) = re.findall(r"path:([^'\s]+)", Path(package, "bin/bytelab").read_text())
    assert flake in closure
    assert not [path for path in closure if "environment" in Path(path).name]
    runs = {path.name for path in checkout.glob("results/*")}
    assert runs
    assert not [file for path in closure for file in Path(path).rglob("*") if file.name in runs]

    # Kernels and `bundle --closure` are built from that flake.
    tracked = set(git(checkout, "ls-files", "--", ":!results").splitlines())
    assert {str(p.relative_to(flake)) for p in Path(flake).rglob("*") if p.is_file()} == tracked
    again = nix("build", "--no-link", "--print-out-paths", f"path:{flake}", cwd=checkout).stdout
    assert f"path:{flake}" in Path(again.strip(), "bin/bytelab").read_text()


def test_a_family_and_the_tools_are_packages_of_their_own(nix, checkout):
    def programs_of(package):
        built = nix("build", "--no-link", "--print-out-paths", f".#{package}", cwd=checkout)
        return {path.name for path in Path(built.stdout.strip(), "bin").iterdir()}

    family, tools = programs_of("pipe"), programs_of("tools")
    assert "pipe-write" in family - tools
    assert {KEEPER, "explain-watch", "count-stage"} <= tools - family
    assert family | tools <= programs_of("workloads")


def source_of(run_path):
    return json.loads((run_path / "manifest.json").read_text())["source"]


def test_a_changed_tree_travels_from_a_nix_run_to_a_reviewers_replay(nix, checkout, tmp_path):
    sender, reviewer = tmp_path / "sender", tmp_path / "reviewer"
    for folder in (sender, reviewer):
        run("git", "clone", "--quiet", checkout, folder)

    def bench_all():
        before = set(sender.glob("results/*"))
        nix("run", ".#bench-all", "--", *SHORT, cwd=sender)
        (made,) = set(sender.glob("results/*")) - before
        return made

    assert not source_of(bench_all())["dirty"]
    assert git(sender, "status", "--porcelain", "--untracked-files=no")
    assert not source_of(bench_all())["dirty"], "a run in results/ is no change to the lab"

    edited = "runner/bytelab/__init__.py"
    (sender / edited).write_text((sender / edited).read_text() + "# an uncommitted change\n")
    (sender / "workloads/pipe/notes.txt").write_text("untracked, so Nix never saw it")
    made = bench_all()
    assert source_of(made)["dirty"]
    account = nix("run", ".", "--", "bundle", made, "--out", reviewer / "b.tgz", cwd=sender).stdout
    assert "uncommitted.patch" in account
    assert "at hand" not in account

    (command,) = [line for line in account.splitlines() if "nix run" in line]
    restore, _, replay = command.partition("&& nix run")
    run("bash", "-c", restore, cwd=reviewer)
    assert (reviewer / edited).read_text() == (sender / edited).read_text()
    done = nix("run", *replay.split(), cwd=reviewer)
    assert "Different" not in done.stdout + done.stderr
    (again,) = reviewer.glob("results/*-replay")
    assert source_of(again) == source_of(made)


def test_a_users_command_gets_the_users_environment(nix, checkout, tmp_path):
    mine = programs(tmp_path / "bin", ["env"], {"python3": f"env -0 >{tmp_path}/seen"})
    broken = tmp_path / "modules"
    broken.mkdir()
    (broken / "click.py").write_text("raise ImportError('this is for another Python')")
    given = {"PATH": f"{mine}:{nix.env['PATH']}", "PYTHONPATH": str(broken)}
    words = ["measure", "--rounds", "1", "--out", tmp_path / "run", "python3 job.py"]
    nix("run", ".", "--", *words, cwd=checkout, extra_env=given)

    seen = dict(entry.split("=", 1) for entry in (tmp_path / "seen").read_text().split("\0")[:-1])
    assert seen["PATH"].startswith(given["PATH"])
    assert seen["PYTHONPATH"] == given["PYTHONPATH"]
    assert not [name for name in seen if re.match("PYTHONNOUSERSITE|NIX_PYTHON|.*_CALLER_", name)]


def test_a_bad_experiment_file_gets_a_message(nix, checkout, tmp_path):
    (tmp_path / "bad.toml").write_text('[[experiment]]\nname = 7\ncommand = "true"\n')
    done = nix("run", ".", "--", "run", tmp_path / "bad.toml", cwd=checkout, check=False)
    assert done.returncode == 2, done.stderr
    assert "bad.toml: Expected `str`" in done.stderr


def test_bench_all_runs_by_url_from_elsewhere_in_environments_that_the_flake_builds(
    nix, checkout, tmp_path
):
    environments = ["--environment", "mimalloc", "--environment", "musl"]
    nix("run", f"git+file://{checkout}#bench-all", "--", *SHORT, *environments, cwd=tmp_path)
    (samples,) = tmp_path.rglob("samples.jsonl")
    assert git(checkout, "rev-parse", "HEAD") in samples.with_name("manifest.json").read_text()

    made = load_run(samples.parent)
    known = {name: each["environment"] for name, each in made.manifest["targets"].items()}
    assert known["mimalloc"]["versions"]["libmimalloc.so"] == "0-hosted"
    assert known["musl"]["versions"]["libc"].startswith("musl")
    results = Summary(made).select("pipe-ladder", {"name": "write-read"})
    assert {(r.target, r.status, r.unaffected) for r in results} == {(n, "ok", "") for n in known}
    (preloaded, rebuilt) = (result.footprint for result in results)
    assert [path for path in preloaded.mapped if "libmimalloc" in path]
    assert [path for path in rebuilt.executed if "bytelab-environment-musl" in path]


def test_the_default_app_is_the_command_line(nix, checkout):
    assert re.search(r"\d+\.\d+", nix("run", ".", "--", "--version", cwd=checkout).stdout)
