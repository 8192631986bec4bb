"""Counted guests of one real kernel, `stock`, which is built first if the cache lacks it."""

import filecmp
import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from bytelab.execute.digests import sha256
from bytelab.install import lab
from bytelab.kernels.build import build_kernel
from bytelab.targets.counted.programs import PYTHON
from bytelab.targets.guest.qemu import QEMU
from bytelab_analysis.counts import changes
from bytelab_analysis.grouping import footprints
from bytelab_analysis.profiles import Profiles
from bytelab_analysis.results.metrics import METRICS
from bytelab_analysis.rundir import load_run
from bytelab_analysis.summary import Summary
from preloads import preload_library

pytestmark = pytest.mark.vm

COUNTED = ("--kernel", "stock", "--accel", "count")
ROOT = lab.source_root()
MINE = """
[[experiment]]
name = "mine"
timer = "self"
cell = [
    { name = "marked", command = "./known-work marked" },
    { name = "unmarked", command = "./known-work unmarked" },
    { name = "overmarked", command = "./known-work overmarked" },
    { name = "apart", command = "./known-work marked", placement = "other-l3" },
    { name = "whole", command = "./script.sh", timer = "wall" },
]
"""
# Each cell fails unless it has its files, and a set-up fails if it is run a second time.
UNNAMED = """
[[experiment]]
name = "unnamed"
shell = true

[[experiment.cell]]
name = "first"
prepare = "mkdir one"
command = "./cached"

[[experiment.cell]]
name = "other"
prepare = "mkdir two"
check = "tac checked"
before_each = "rm $(mktemp -p spare)"
command = "test $(ls listed) = name; exit $((3 + $?))"
cleanup = "unlink checked"
ignore_failure = true
env.LD_PRELOAD = "absent.so"

[[experiment.cell]]
name = "again"
prepare = "mkdir one"
command = "./cached && ./shim"

[[experiment]]
name = "apart"
command = "nice ./cached"
"""
SET_TIME = """
[[experiment]]
name = "mine"
command = "./set-time"
cell = [
    { name = "unscored" },
    { name = "scored", score = { pattern = 'operations:(\\d+)', unit = "ops" } },
    { name = "set-work", command = "head -c 4M /dev/zero | wc -c" },
]
"""


@pytest.fixture(scope="module", autouse=True)
def stock():
    return build_kernel("stock", None, print)


@pytest.fixture
def uncounted(tmp_path_factory, stock):
    """Gives the environment of a lab that has the kernel, and has kept no counts."""

    def environment():
        folder = tmp_path_factory.mktemp("cache")
        for name in ("stock", "no-init-on-alloc"):
            (folder / name).symlink_to(stock.folder)
        return {"XDG_CACHE_HOME": str(folder), "BYTELAB_KERNELS": str(folder)}

    return environment


@pytest.fixture
def stalls(tmp_path):
    source = Path(__file__).with_name("stalls.c").read_text()
    return preload_library(tmp_path, source, "-D_GNU_SOURCE")


def build_marked(source, program):
    common = [ROOT / f"workloads/common/{n}.c" for n in ("record", "timed", "counters", "fail")]
    flags = ["-O2", "-D_GNU_SOURCE", f"-I{ROOT}/workloads/common", "-o", program]
    subprocess.run(["cc", *flags, Path(__file__).with_name(source), *common], check=True)


def test_the_kernels_copies_are_sorted_by_size_and_a_fault_splits_none(bytelab, tmp_path):
    build_marked("known_copies.c", tmp_path / "known-copies")
    (tmp_path / "mine.toml").write_text(
        '[[experiment]]\nname = "mine"\ncommand = "./known-copies"\ntimer = "self"\ncopies = true'
    )
    bytelab("run", "mine.toml", *COUNTED, "--rounds", 1, "--out", "run")
    facts = load_run(tmp_path / "run").samples[0].facts
    assert 3000 <= facts["copies"] < 3020  # a tick of the timer may copy something
    wanted = {"under_256": 33.3, "under_1k": 66.6, "of_4k": 33.3, "over_4k": 0, "aligned": 66.6}
    wanted |= {"with_user": 100, "of_bytes_under_1k": 20}
    assert {key: facts[f"percent_{key}"] for key in wanted} == pytest.approx(wanted, abs=0.7)


def test_a_users_program_is_counted_exactly_whatever_the_seed_and_load(
    bytelab, tmp_path, stalls, uncounted
):
    folder = tmp_path / "mes données"
    folder.mkdir()
    build_marked("known_work.c", folder / "known-work")
    (folder / "input").write_text("hello\n")
    (folder / "script.sh").write_text("#!/bin/sh\ngrep hello input && echo > written\n")
    (folder / "script.sh").chmod(0o755)
    (folder / "mine.toml").write_text(MINE)

    def count(seed, **env):
        words = ("run", folder / "mine.toml", *COUNTED, "--rounds", 2, "--seed", seed)
        bytelab(*words, "--out", f"run{seed}", env=env | uncounted())
        return {(s.cell, s.round, s.control): s for s in load_run(tmp_path / f"run{seed}").samples}

    (tmp_path / "link").symlink_to(".")
    path = f"{tmp_path}/link:{os.environ['PATH']}"
    first, second = count(1), count(2, UNRELATED="x" * 100, LD_PRELOAD=stalls, PATH=path)
    assert {k: s.metrics for k, s in first.items()} == {k: s.metrics for k, s in second.items()}
    short, long = (first[f"marked,steps={n}", 0, False] for n in (1_000_000, 2_000_000))
    assert short.facts["counted"] == "timed part"
    # Reading the clock adds some instructions, and a tick of the timer a few bulk bytes.
    assert 2_000_000 < short.metrics["user_instructions"] < 2_000_300
    assert 4_000_000 < long.metrics["user_instructions"] < 4_000_300
    assert 1_000_000 <= long.metrics["bulk_bytes"] < 1_002_000
    assert first["whole", 0, False].facts["counted"] == "whole processes"
    assert not (folder / "written").exists()
    assert "does not mark" in first["unmarked", 0, False].reason
    assert "more work than it times" in first["overmarked", 0, False].reason
    assert "one CPU" in first["apart", 0, False].reason


def test_without_init_on_alloc_a_written_byte_is_filled_once_less(bytelab, tmp_path, uncounted):
    kernels = (*COUNTED, "--kernel", "no-init-on-alloc", "--rounds", 2)
    env = uncounted()
    done = bytelab("run", "kernel-allocation", *kernels, "--out", "run", env=env)
    run = load_run(tmp_path / "run")
    [found] = changes(Summary(run))
    bulk = found.comparisons[0].by(METRICS["bulk_bytes_per_byte"])
    before, after = (side.estimate(bulk.metric).median for side in (bulk.baseline, bulk.candidate))
    assert (before, after) == (pytest.approx(3, abs=0.05), pytest.approx(2, abs=0.05))
    assert bulk.verdict == "faster"
    assert "allocate and zero" in [shift.name for shift in found.categories[:1]]
    assert "cannot see caches" in " ".join(done.stdout.split())
    assert "GiB/s" not in done.stdout
    assert " of 4 cells left" in done.stderr
    profile = Profiles(run).stage("kernel-allocation", "default", 0, "stock")
    assert profile.stacks.under("vfs_write").share_under("(anon_)?pipe_write") > 0.9
    assert profile.stacks.categories["PSI"] > 0
    assert profile.hottest.text.startswith("rep ")

    [sample, *_] = bulk.baseline.ok
    pages = sample.bytes // 4096
    assert pages < sample.metrics["locked"] < 20 * pages
    assert sample.metrics["switches"] == pytest.approx(2 * sample.bytes / (256 << 10), rel=0.5)
    assert sample.metrics["misaligned_bytes"] < sample.metrics["bulk_bytes"] / 1000

    again = bytelab("run", "kernel-allocation", *kernels, "--out", "again", env=env)
    assert "reusing" not in done.stderr
    assert "reusing the earlier counts of stock" in again.stderr
    counts = [
        {(s.target, s.round, s.control): s.metrics for s in each.samples}
        for each in (run, load_run(tmp_path / "again"))
    ]
    assert counts[0] == counts[1]


def test_a_bundle_gives_identical_counts_to_a_lab_in_another_folder(bytelab, tmp_path, bin_dir):
    cell = ("kernel-futex", "--where", "name=wake", "--rounds", 1)
    bytelab("run", *cell, *COUNTED, "--out", "run")
    bytelab("bundle", "run", "--files", "--out", "sent.tar.gz")
    moved = shutil.copytree(bin_dir, tmp_path / "programs/at/a/longer/path")
    env = {"XDG_CACHE_HOME": str(tmp_path / "empty"), "BYTELAB_BIN": str(moved)}
    done = bytelab("replay", "sent.tar.gz", "--allow-commands", "--out", "again", env=env)
    assert "The counts are identical" in done.stdout


def test_a_command_that_runs_for_a_set_time_is_judged_only_by_its_score(bytelab, tmp_path):
    source = Path(__file__).with_name("set_time.c")
    subprocess.run(["cc", "-O2", "-pthread", "-o", tmp_path / "set-time", source], check=True)
    (tmp_path / "mine.toml").write_text(SET_TIME)
    kernels = (*COUNTED, "--kernel", "no-init-on-alloc", "--rounds", 2)
    bytelab("run", "mine.toml", *kernels, "--out", "run")
    comparisons = Summary(load_run(tmp_path / "run")).comparisons
    found = {each.candidate.name: each for each in comparisons if each.across_targets}
    assert (found["scored"].verdict, found["scored"].doubts) == ("faster", ())
    assert [doubt.name for doubt in found["unscored"].doubts] == ["unequal-work"]
    assert not found["set-work"].candidate.footprint.paces_itself


def test_a_cell_gets_what_it_was_seen_to_use_and_carries_its_footprint(bytelab, tmp_path):
    for folder in ("versions/1", "spare", "listed"):
        (tmp_path / folder).mkdir(parents=True)
    (tmp_path / "current").symlink_to("versions/1")
    (tmp_path / "versions/1/python").symlink_to(PYTHON)
    (tmp_path / "shell").symlink_to("/bin/sh")
    texts = {
        "mine.toml": UNNAMED,
        "cached": f"#!{tmp_path}/shell\ntest -e cache || cp sour[c]e cache\n",
        "shim": '#!/bin/sh\nexec "$(cat version)/python" -S -c "import colorsys"\n',
        "version": "current",
    }
    for name, text in (texts | dict.fromkeys(("source", "checked", "listed/name"), "")).items():
        (tmp_path / name).write_text(text)
        (tmp_path / name).chmod(0o755)
    done = bytelab("run", "mine.toml", *COUNTED, "--rounds", 1, "--out", "run")
    run = load_run(tmp_path / "run")
    assert {sample.status for sample in run.samples} == {"ok"}
    assert not any((tmp_path / name).exists() for name in ("one", "two", "cache"))
    assert (tmp_path / "checked").exists()
    assert "not watched" not in done.stdout

    seen = {name: footprint for (_, name, _), footprint in footprints(run).items()}
    assert sum(bool(sample.footprint) for sample in run.samples) == len(seen) == 4
    assert seen["other"].exit_status == 3
    assert {s.facts["exit_status"] for s in run.samples if s.cell == "other"} == {3}
    assert run.manifest["programs"]["./shim"] == sha256(str(tmp_path / "shim"))
    assert "libc.so.6" in run.manifest["programs"]
    doubts = {doubt.name for each in Summary(run).comparisons for doubt in each.doubts}
    assert doubts == {"not-loaded", "exit-status"}


def test_the_flakes_counts_are_the_same_byte_for_byte(tmp_path, uncounted):
    words = [sys.executable, ROOT / "ci/counts.py", "gup-pin", "--kernel", "stock"]
    for name in "ab":
        env = os.environ | uncounted()
        subprocess.run([*words, "--out", tmp_path / name], env=env, check=True, capture_output=True)
    files = [p.relative_to(tmp_path / "a") for p in (tmp_path / "a").rglob("*") if p.is_file()]
    assert Path("report/index.html") in files
    assert filecmp.cmpfiles(tmp_path / "a", tmp_path / "b", files, shallow=False)[1:] == ([], [])


def test_a_guest_that_panics_costs_its_cell_and_leaves_its_console(bytelab, tmp_path):
    crash = "grep -q bytelab@bytelab /proc/version && echo c > /proc/sysrq-trigger"
    cells = f"[{{ name = 'good', command = 'true' }}, {{ name = 'bad', command = '{crash}' }}]"
    (tmp_path / "mine.toml").write_text(f"[[experiment]]\nname='x'\nshell=true\ncell={cells}\n")
    bytelab("run", "mine.toml", *COUNTED, "--rounds", 1, "--out", "run", status=1)
    samples = load_run(tmp_path / "run").samples
    assert {(s.cell, s.status) for s in samples} == {("good", "ok"), ("bad", "failed")}
    assert "sysrq triggered" in (tmp_path / "run/kernels/stock.console-1.log").read_text()


def test_a_qemu_without_plugins_is_refused(bytelab, tmp_path):
    (tmp_path / QEMU).write_text("#!/bin/sh\necho 'qemu: -plugin: invalid option' >&2; exit 1\n")
    (tmp_path / QEMU).chmod(0o755)
    env = {"PATH": f"{tmp_path}:{os.environ['PATH']}"}
    said = bytelab("run", "gup-pin", *COUNTED, "--out", "run", env=env, status=2).stderr
    assert "cannot count (qemu: -plugin: invalid option)" in said
    assert not (tmp_path / "run").exists()


def test_a_ready_image_is_taken_with_the_configuration_inside_it(bytelab, tmp_path, stock):
    env = {"XDG_CACHE_HOME": str(tmp_path / "cache")}
    done = bytelab("kernel", "build", "stock@mine", "--image", stock.image, env=env)
    folder = Path(done.stderr.rpartition(" is in ")[2].strip())
    assert (folder / "config").read_text() == stock.config.read_text()
    assert "stock@mine" in bytelab("kernel", "list", env=env).stdout
