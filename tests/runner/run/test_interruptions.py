import os
import random
import signal
import subprocess
import sys
import time
from pathlib import Path

import pytest

from authoring import write_experiment
from bytelab.run.session import open_session
from bytelab_analysis.rundir import load_run

# A sweep of two points. It notes each start, and hangs if the file `hang` exists.
WORKLOAD = """#!/bin/sh
echo $$ "$BYTELAB_SCRATCH" >>starts
if test -e hang && test "$(wc -l <starts)" -ge 5; then exec sleep 600; fi
printf '{"point": {"n": %s}, "bytes": 1, "ns": 1}\\n' 1 2 >"/dev/fd/$BYTELAB_REPORT_FD"
"""


class Lab:
    def __init__(self, folder):
        self.folder, self.run, self.starts = folder, folder / "run", folder / "starts"
        (folder / "work").write_text(WORKLOAD)
        (folder / "work").chmod(0o755)
        self.starts.touch()
        self.file = write_experiment(folder, command="./work", timer="self")

    def start(self, *words):
        command = [sys.executable, "-m", "bytelab", *map(str, words)]
        quiet = {"stdout": subprocess.DEVNULL, "stderr": subprocess.PIPE, "text": True}
        return subprocess.Popen(command, cwd=self.folder, **quiet)

    def started(self):
        return self.starts.read_text().splitlines()

    def hang_in_the_fourth_trial(self):
        (self.folder / "hang").touch()
        process = self.start("run", self.file, "--rounds=5", "--out=run")
        wait_until(lambda: len(self.started()) == 5)  # the first start is the watched one
        return process

    def assert_complete(self):
        run = load_run(self.run)
        assert not run.partial
        assert sorted((s.trial, s.cell) for s in run.samples) == sorted(
            (trial.id, cell) for trial in run.plan.trials for cell in ("n=1", "n=2")
        )


@pytest.fixture
def lab(tmp_path):
    return Lab(tmp_path)


def wait_until(condition):
    deadline = time.monotonic() + 60
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.005)


def is_gone(pid):
    try:
        return ") Z " in Path("/proc", pid, "stat").read_text()
    except OSError:
        return True


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM, signal.SIGKILL])
def test_a_signal_loses_nothing_and_leaves_nothing(lab, bytelab, number):
    process = lab.hang_in_the_fourth_trial()
    process.send_signal(number)
    said = process.communicate()[1]
    assert process.returncode == (-number if number == signal.SIGKILL else 130)
    assert number == signal.SIGKILL or "bytelab resume run" in said
    pid, scratch = lab.started()[-1].split(maxsplit=1)
    wait_until(lambda: is_gone(pid) and not Path(scratch).exists())
    assert len(load_run(lab.run).samples) == 6

    (lab.folder / "hang").unlink()
    bytelab("resume", "run")
    lab.assert_complete()


def test_a_partial_run_renders_and_a_changed_workload_is_not_resumed(lab, bytelab):
    process = lab.hang_in_the_fourth_trial()
    process.terminate()
    process.communicate()
    bytelab("report", "run", "--out=page")
    assert "partial" in (lab.folder / "page/report.md").read_text().lower()

    (lab.folder / "work").write_text(WORKLOAD + "# edited\n")
    assert "programs../work: was" in bytelab("resume", "run", status=2).stderr
    (lab.folder / "work").write_text(WORKLOAD)
    done = bytelab("resume", "run", env={"GLIBC_TUNABLES": "glibc.malloc.check=0"}, status=2)
    assert "machine.glibc_tunables" in done.stderr


@pytest.mark.parametrize("torn", [10, "a whole line"])
def test_a_half_written_trial_is_measured_again(lab, bytelab, torn):
    bytelab("run", lab.file, "--rounds=2", "--out=run")
    log = lab.run / "samples.jsonl"
    cut = torn if torn == 10 else len(log.read_bytes().splitlines()[-1]) + 1
    os.truncate(log, log.stat().st_size - cut)
    assert len(load_run(lab.run).samples) == 6
    bytelab("resume", "run", "--allow-commands")  # the lab had seen this run finish
    lab.assert_complete()


def test_a_full_disk_keeps_the_finished_samples(lab):
    if subprocess.run(["unshare", "-rm", "true"], capture_output=True).returncode:
        pytest.skip("a small file system needs a private mount namespace")
    script = """mkdir disk && mount -t tmpfs -o size=256k none disk || exit 9
        "$0" -m bytelab run trial.toml --rounds=300 --out=disk/run; echo "status $?" >&2
        cp -r disk/run run"""
    command = ["unshare", "-rm", "sh", "-c", script, sys.executable]
    said = subprocess.run(command, cwd=lab.folder, capture_output=True, text=True).stderr
    assert "No space left on device\nstatus 1" in said
    assert len(load_run(lab.run).finished_trials) == len(lab.started()) - 2
    assert lab.start("resume", "run", "--allow-commands").wait() == 0  # it has moved
    lab.assert_complete()


def test_a_second_lab_waits_and_says_so(lab):
    with open_session():
        process = lab.start("run", lab.file, "--rounds=1", "--out=run")
        wait_until(lambda: "waiting for it" in process.stderr.readline())
        assert not lab.started()
    process.communicate()
    lab.assert_complete()


def test_scratch_left_by_a_crashed_machine_is_cleared_by_the_next_run(tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path))
    abandoned = tmp_path / "bytelab/scratch/bytelab-scratch-old"
    abandoned.mkdir(parents=True)
    with open_session() as session:
        assert list(abandoned.parent.iterdir()) == [session.scratch]


@pytest.mark.slow
def test_fifty_kills_at_random_moments_lose_no_finished_sample(lab, bytelab):
    rng = random.Random(0)
    words = ["run", lab.file, "--rounds=1500", "--out=run"]
    kept = 0
    for _ in range(50):
        before = len(lab.started())
        process = lab.start(*words)
        wait_until(lambda before=before: len(lab.started()) > before + 1)
        time.sleep(rng.uniform(0, 0.03))
        process.kill()
        process.communicate()  # ends when the guard has cleaned up
        assert process.returncode == -signal.SIGKILL
        # Every start has given a trial, but the watched one and the one that was running.
        now_kept = len(load_run(lab.run).finished_trials)
        assert now_kept - kept >= len(lab.started()) - before - 2
        kept, words = now_kept, ["resume", "run"]
    bytelab(*words)
    lab.assert_complete()
