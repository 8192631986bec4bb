"""Really runs the flake, with a real Nix, against ci/nixpkgs-stand-in. It needs no network."""

import json
import os
import platform
import re
import shlex
import shutil
from pathlib import Path
from unittest import mock

import pytest

from bytelab.execute.footprints.footprint import libc_version
from bytelab.install.first_use import KEEPER
from bytelab.kernels.build import build_kernel
from bytelab_analysis.rundir import load_run
from bytelab_analysis.summary import Summary
from lucky_project import LuckyProject
from made_up_machine import plant
from scratch import ROOT, clone, git, programs, run
from stand_in import make_stand_in

pytestmark = pytest.mark.nix

SHORT = ["--quick", "--only", "pipe-ladder", "--rounds", "1", "--no-profile"]


@pytest.fixture(scope="module")
def checkout(tmp_path_factory):
    return clone(tmp_path_factory.mktemp("checkout"))


@pytest.fixture(scope="module")
def nix(tmp_path_factory, checkout):
    """Nix with a private store, and a PATH without the lab's tools: the flake must bring them."""
    folder = tmp_path_factory.mktemp("nix")
    assert shutil.which("nix"), "run `make test-nix`, which provides Nix"
    stand_in = make_stand_in(folder / "nixpkgs", folder / "store")
    override = ["--override-input", "nixpkgs", f"path:{stand_in}"]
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

    call.env, call.libc = env, libc_version(str(folder / "store/glibc/lib/libc.so.6"))
    yield call
    run("chmod", "-R", "u+w", folder)


@pytest.fixture
def as_user(nix, checkout, tmp_path):
    """Runs the lab in tmp_path, for somebody whose PATH has the host's programs."""

    def call(*words, cwd=tmp_path, status=0, **env):
        env["PATH"] = f"{nix.env['PATH']}:{os.defpath}"
        done = nix("run", checkout, "--", *map(str, words), cwd=cwd, extra_env=env, check=False)
        assert done.returncode == status, done.stdout + done.stderr
        return done.stdout

    return call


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

    (sender / "results/earlier").mkdir()
    (sender / "results/earlier/manifest.json").write_text("{}")
    git(sender, "add", "--intent-to-add", "results/earlier")  # as bench-all leaves its runs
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


def statuses(run_path):
    """Of each cell on each target, with the reasons."""
    lines = (run_path / "samples.jsonl").read_text().splitlines()
    return {(s["cell"], s["status"], s.get("reason", "")) for s in map(json.loads, lines)}


@pytest.mark.skipif(platform.machine() != "x86_64", reason="pinned kernels need an x86-64 host")
def test_a_counted_guest_runs_the_hosts_shell_and_preload_and_nixs_python(as_user, tmp_path):
    (tmp_path / "stock").symlink_to(build_kernel("stock", None, print).folder)
    (tmp_path / "mine.toml").write_text('[[experiment]]\nname = "mine"\ncommand = "/bin/true"\n')

    def counted(name, *words):
        options = ["--kernel", "stock", "--accel", "count", "--rounds", 1, "--out", name]
        as_user("run", *words, *options, BYTELAB_KERNELS=str(tmp_path))
        return {each[1:] for each in statuses(tmp_path / name)}

    assert counted("labs", "pipe-writers", "--where", "name=python-write") == {("ok", "")}
    assert counted("users", "mine.toml", "--environment", "jemalloc") == {("ok", "")}


def test_prove_reaches_the_hosts_programs_and_says_that_a_static_one_was_not_tried(
    nix, as_user, tmp_path
):
    with mock.patch("bytelab.host.probe._libc", return_value=nix.libc):
        env, _ = plant(tmp_path / "cache")
    source = ROOT / "tests/runner/explain/lines.c"
    run("cc", "-o", tmp_path / "dynamic", source)
    run("cc", "-static", "-o", tmp_path / "static", source)
    # An altered output settles the proof, so that nothing is timed.
    script = './dynamic >a; ./static >b; echo "$BYTELAB_FIX_STDIO"'
    words = ["explain", "--prove", "--all", "--json", "--output", "out", "--", "sh", "-ec", script]
    findings = json.loads(as_user(*words, **env))["findings"]
    proofs = {f["program"]: f["proof"] for f in findings if f["kind"] == "small-io"}
    assert proofs["dynamic"]["detail"] == "the change altered the command's output"
    assert proofs["static"]["outcome"] == "not tried"
    assert "linked statically" in proofs["static"]["detail"]


def test_the_hosts_program_gets_the_hosts_allocator_and_its_bundle_replays(as_user, tmp_path):
    (tmp_path / "data").write_bytes(bytes(4096))
    run("cc", "-o", tmp_path / "slurp", ROOT / "examples/slurp.c")
    once = ["--rounds", 1, "--environment", "jemalloc"]
    as_user("measure", *once, "--out", "sent", "./slurp data")
    (result,) = Summary(load_run(tmp_path / "sent")).results
    assert (result.status, result.unaffected) == ("ok", "")

    as_user("bundle", "sent", "--files", "--out", "b.tgz")
    (tmp_path / "slurp").unlink()
    as_user("replay", "b.tgz", "--allow-commands", "--out", "again")
    assert statuses(tmp_path / "again") == statuses(tmp_path / "sent")


def test_a_program_whose_loader_refuses_the_preload_is_skipped_with_the_remedy(
    nix, as_user, tmp_path
):
    options = ["--rounds", 1, "--environment", "jemalloc", "--out", "run"]
    as_user("measure", *options, "/bin/true", "pipe-write | pipe-read --bytes 1M", status=1)
    host, nixs = sorted(statuses(tmp_path / "run"))
    assert nixs[1] == "ok"
    assert host[1] == "skipped"
    assert "keep Nix's programs and the host's in separate runs" in host[2]
    (target,) = load_run(tmp_path / "run").manifest["targets"].values()
    assert target["environment"]["versions"]["libc"] == nix.libc


def test_the_gate_relinks_with_the_hosts_compiler(as_user, tmp_path):
    project = LuckyProject(tmp_path / "project", "cc")
    ends = project.commit(), project.commit(work=2000)
    as_user(
        "gate", *ends, *project.options, "--out", tmp_path / "run", cwd=project.folder, status=1
    )
    (cell,) = json.loads((tmp_path / "run/gate.json").read_text())["cells"]
    assert cell["over_layouts"]["median"] == pytest.approx(1 / 2, abs=0.001)
