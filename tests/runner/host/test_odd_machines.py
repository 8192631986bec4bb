import os
import shutil
import subprocess

import pytest

from authoring import write_experiment
from bytelab_analysis.rundir import load_run
from pipelines import refusing, shell, without_huge_pages


@pytest.fixture
def ladder(bytelab, tmp_path):
    """Runs some rungs once, and returns the reason for each; empty where it was measured."""

    def run(*rungs, **options):
        cells = [f"--where=name={rung}" for rung in rungs]
        bytelab("run", "pipe-ladder", *cells, "--rounds=1", "--no-profile", "--out=run", **options)
        return {sample.cell: sample.reason for sample in load_run(tmp_path / "run").samples}

    return run


def test_one_cpu_runs_sleeping_ends_and_skips_busy_ones(ladder, tmp_path):
    cpu = max(os.sched_getaffinity(0))
    reasons = ladder("write-read", "busy-loop", prefix=["taskset", "-c", str(cpu)])
    assert reasons["write-read"] == ""
    assert "needs 2 CPUs" in reasons["busy-loop"]
    measured = next(s for s in load_run(tmp_path / "run").samples if s.status == "ok")
    assert (measured.facts["writer_cpu"], measured.facts["reader_cpu"]) == (cpu, cpu)


def test_busy_ends_put_on_one_cpu_by_hand_still_finish():
    pin = f"taskset -c {min(os.sched_getaffinity(0))}"
    done = shell(f"{pin} pipe-write --busy | {pin} pipe-read --busy --bytes 4M")
    assert b'"bytes":4194304' in done.stderr


def test_without_huge_pages_their_rung_is_skipped_and_fizzbuzz_is_still_right(ladder):
    reasons = ladder("vmsplice-splice", "huge-pages", preexec_fn=without_huge_pages)
    assert reasons["vmsplice-splice"] == ""
    assert "transparent huge pages" in reasons["huge-pages"]
    script = "fizzbuzz --lines 2000000 | pipe-hoard | fizzbuzz-verify"
    assert shell(script, preexec_fn=without_huge_pages).stdout == b"2000000\n"


def test_where_vmsplice_is_refused_its_rungs_are_skipped(ladder):
    reasons = ladder("write-read", "vmsplice-read", prefix=refusing("vmsplice").split())
    assert reasons["write-read"] == ""
    assert "allow it in the seccomp or container profile" in reasons["vmsplice-read"]


def test_a_pipe_above_the_limit_is_a_skip_and_not_a_smaller_pipe():
    done = shell(f"{refusing('fcntl')} pipe-write --pipe-size 1M | cat", status=77)
    assert b"`sudo sysctl fs.pipe-" in done.stderr
    assert not done.stdout


def test_little_memory_is_a_skip():
    done = shell("ulimit -v 200000; pipe-write --buffer 400M | cat", status=77)
    assert b"400 MiB" in done.stderr


def test_a_missing_tool_skips_its_rows_alone(ladder, tmp_path):
    (tmp_path / "bin").mkdir()
    (tmp_path / "bin/taskset").symlink_to(shutil.which("taskset"))
    reasons = ladder("write-read", "write-pv", "sysbench-read", env={"PATH": str(tmp_path / "bin")})
    assert reasons["write-read"] == ""
    assert reasons["write-pv"].startswith("pv was not found; install")
    assert reasons["sysbench-read"].startswith("sysbench was not found")


def test_a_comma_locale_and_an_awkward_path_change_nothing(bytelab, tmp_path):
    folder = tmp_path / "mes données, l'été"
    folder.mkdir()
    build = ["localedef", "-i", "de_DE", "-f", "UTF-8", folder / "de_DE.UTF-8"]
    if not shutil.which("localedef") or subprocess.run(build, capture_output=True).returncode:
        pytest.skip("no locale sources are installed")
    env = {"LOCPATH": str(folder), "LC_ALL": "de_DE.UTF-8", "XDG_CACHE_HOME": str(folder)}
    body = """prepare = "touch {scratch}/f"
cell = [
    { name = "a", timer = "pv", command = "cat /dev/zero | pv" },
    { name = "b", timer = "hyperfine", command = "cat {scratch}/f" },
    { name = "c", timer = "sysbench", command = "sysbench memory --memory-total-size=2M run" },
    { name = "d", shell = true, command = "test -d {scratch} -a $(printf %.1f 1) = 1,0" },
]"""
    path = write_experiment(folder, body, bytes="2M")
    done = bytelab("run", path, "--rounds=1", "--out=ma série", cwd=folder, env=env)
    samples = load_run(folder / "ma série").samples
    assert {(s.status, s.bytes // (s.ops or 1)) for s in samples} == {("ok", 2 << 20)}
    assert "GiB/s" in done.stdout
