"""`doctor --verify` goes on whatever a check does, and prints what is safe to paste."""

import os
import re
import signal
import subprocess
import sys
import tempfile
from pathlib import Path

import pytest

from bytelab.doctor.verify.command import Step, run_steps
from bytelab.doctor.verify.findings import Ended, Finding
from bytelab.execute.workspace import try_lock
from bytelab.run.session import open_session

SECRET = "hunter2-0123456789abcdef"


@pytest.fixture
def kept(tmp_path, monkeypatch):
    """The folder that gets the evidence."""
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path / "kept"))
    (tmp_path / "kept").mkdir()
    return tmp_path / "kept"


def passes(folder):
    yield Finding("last", "passed", "3", "3")


def test_a_check_that_crashes_or_hangs_fails_and_the_rest_go_on(kept, capsys):
    def raises(folder):
        yield Finding("before", "passed", "1", "1")
        raise KeyError("lost")

    steps = [
        Step("raises", raises),
        Step("dies", lambda _: os.kill(os.getpid(), signal.SIGKILL)),
        Step("hangs", lambda _: signal.pause(), patience_s=0.1),
        Step("passes", passes),
    ]
    assert run_steps(steps) == 1
    out = capsys.readouterr().out
    assert re.findall(r"^FAILED +(.*)", out, re.MULTILINE) == [
        "raises: KeyError: 'lost'",
        "dies: it crashed: Killed",
        "hangs: it hung: no sign of life for 0.1 s",
    ]
    assert out.endswith("\n2 passed, 3 FAILED, 0 not judged, 0 not checked.\n")
    evidence = re.findall(r"evidence: (.*)", out)
    assert "Traceback" in Path(evidence[0], "output.log").read_text()
    assert len(evidence) == 3


def test_what_could_not_be_judged_is_no_failure_and_keeps_nothing(kept, capsys):
    def declines(folder):
        yield Finding("noisy", "not judged", "1 to 9", "3")
        raise Ended("not checked", "no PMU; get one")

    assert run_steps([Step("counters", declines)]) == 0
    out = capsys.readouterr().out
    assert "not checked  counters: no PMU; get one\n" in out
    assert "0 passed, 0 FAILED, 1 not judged, 1 not checked." in out
    assert not any(kept.iterdir())


def test_neither_the_output_nor_the_log_has_a_secret_or_the_home_path(kept, capsys, monkeypatch):
    monkeypatch.setenv("API_TOKEN", SECRET)
    private = f"{SECRET} in {Path.home()}/notes"

    def leaks(folder):
        print(private)
        yield private
        yield Finding(private, "FAILED", private, private)
        raise OSError(private)

    run_steps([Step("leaks", leaks)])
    (log,) = kept.glob("*/output.log")
    for text in (capsys.readouterr().out, log.read_text()):
        assert "${API_TOKEN} in ~/notes" in text
        assert SECRET not in text
        assert f"{Path.home()}/notes" not in text


def test_the_machine_stays_locked_while_a_check_makes_its_own_runs(kept):
    lock = os.environ["BYTELAB_LOCK"]

    def measures(folder):
        with open_session(), open(lock) as file:
            yield Finding("lock", "FAILED" if try_lock(file.fileno()) else "passed", "")

    assert run_steps([Step("measures", measures)]) == 0


def test_a_check_does_not_outlive_a_lab_that_is_killed(tmp_path):
    script = """
import os, signal
from bytelab.doctor.verify.command import Step, run_steps
def orphaned(folder):
    os.kill(os.getppid(), signal.SIGKILL)
    signal.pause()
run_steps([Step("orphaned", orphaned)])
"""
    lock = tmp_path / "lock"
    env = os.environ | {"BYTELAB_LOCK": str(lock)}
    assert subprocess.run([sys.executable, "-c", script], env=env).returncode == -signal.SIGKILL
    # The check has inherited the lock, so it is free only once the check has ended.
    subprocess.run(["flock", "--timeout=60", lock, "true"], check=True)


@pytest.mark.parametrize(
    ("words", "complaint"),
    [(["--kernel", "stock"], "--verify"), (["--verify", "--kernel", "stok"], "stock")],
)
def test_a_kernel_that_cannot_be_used_is_refused(bytelab, words, complaint):
    assert complaint in bytelab("doctor", *words, status=2).stderr


@pytest.mark.slow
def test_the_whole_command_reports_this_machine_and_leaves_nothing(bin_dir, tmp_path):
    """The cache is empty, so no guest boots. Whether timings pass depends on the machine."""
    hurried = "from bytelab.doctor.verify import timing; timing.BUDGET_S = 0.5"
    script = f"{hurried}; from bytelab.cli import main; main()"
    (work := tmp_path / "work").mkdir()
    done = subprocess.run(
        [sys.executable, "-c", script, "doctor", "--verify"],
        cwd=work,
        env=os.environ | {"XDG_CACHE_HOME": str(tmp_path / "cache"), "TMPDIR": str(tmp_path)},
        capture_output=True,
        text=True,
    )
    found = re.findall(r"^(passed|FAILED|not judged|not checked) +(.*)", done.stdout, re.MULTILINE)
    failed = [subject for outcome, subject in found if outcome == "FAILED"]
    assert done.returncode == bool(failed), done.stderr
    timed = r"clock|(whole commands|turns): (a planted 10% gap|equal work)"
    assert all(re.fullmatch(timed, subject) for subject in failed), done.stdout
    assert sum(bool(re.fullmatch(timed, subject)) for _, subject in found) == 5
    assert {("passed", "placement same-cpu"), ("passed", "watching")} <= set(found)
    assert re.search(r"^not checked +counted guest: ", done.stdout, re.MULTILINE)
    for text in ("revision", "as a checkout", os.uname().release, "workloads: built"):
        assert text in done.stdout
    assert not any(work.iterdir())
