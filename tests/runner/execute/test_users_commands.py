"""A user's command runs as the user's shell would run it, and is watched as a whole."""

import os
import signal
import subprocess
import sys
from pathlib import Path

import pytest

from authoring import define
from bytelab.install import lab
from bytelab.plan import build_plan
from bytelab.run.session import open_session

PYTHON = f"'{sys.executable}' -IS"


@pytest.fixture
def trial(tmp_path):
    def run(command, **keys):
        plan = build_plan(define(tmp_path, command=command, **keys), rounds=1)
        with open_session() as session:
            [sample] = session.executor.run(plan.cells[0], plan.trials[0])
        return sample

    return run


def script(path, text):
    path.parent.mkdir(exist_ok=True)
    path.write_text(f"#!/bin/sh\n{text}\n")
    path.chmod(0o755)


def test_the_user_s_path_comes_first_and_the_workloads_last(trial, tmp_path, monkeypatch):
    for name in ("python3", "pipe-read", "job.py"):
        script(tmp_path / "bin" / name, f'echo "$PATH $PYTHONNOUSERSITE" > {name}.ran')
    mine = f"{tmp_path}/bin:/usr/bin:/bin"
    monkeypatch.setenv("BYTELAB_CALLER_PATH", f"={mine}")  # as the flake's wrapper leaves them
    monkeypatch.setenv("BYTELAB_CALLER_PYTHONNOUSERSITE", "")
    monkeypatch.setenv("PYTHONNOUSERSITE", "1")
    assert trial("python3 | pipe-read | job.py").status == "ok"
    [seen] = {path.read_text() for path in tmp_path.glob("*.ran")}
    assert len(list(tmp_path.glob("*.ran"))) == 3
    assert seen.startswith(mine)
    assert seen.endswith(f":{lab.bin_dir()} \n")


def test_the_locale_that_python_sets_for_itself_does_not_reach_a_command():
    plain = {k: v for k, v in os.environ.items() if not k.startswith(("LC_", "LANG"))}
    show = "from bytelab.install import lab; print(lab.user_environment('x').get('LC_CTYPE'))"
    for given, seen in (({}, "None"), ({"LC_CTYPE": "C.UTF-8"}, "C.UTF-8")):
        said = subprocess.check_output([sys.executable, "-c", show], env=plain | given, text=True)
        assert said.strip() == seen


def test_by_default_a_command_has_every_cpu_that_it_would_have_had(trial, tmp_path):
    trial(f"""{PYTHON} -c 'import os; print(os.sched_getaffinity(0), file=open("cpus", "w"))'""")
    assert (tmp_path / "cpus").read_text().strip() == str(os.sched_getaffinity(0))


def test_cpu_time_and_memory_are_the_whole_tree_s_and_none_of_the_lab_s(trial, tmp_path):
    (tmp_path / "busy.py").write_text(
        "import time\nheld = b'x' * (60 << 20)\nwhile time.process_time() < 0.15: pass"
    )
    busy = trial(f"({PYTHON} busy.py &) | cat; {PYTHON} busy.py | cat", shell=True).metrics
    assert busy["cpu_ns"] == busy["user_ns"] + busy["system_ns"] >= 0.29e9
    assert 60 << 20 < busy["peak_rss_bytes"] < 100 << 20
    assert trial(f"{PYTHON} busy.py | {PYTHON} busy.py").metrics["peak_rss_bytes"] > 120 << 20
    assert trial("true").metrics["peak_rss_bytes"] < 6 << 20


@pytest.mark.parametrize("stopped", ["lab", "command"])
def test_a_trial_that_was_suspended_is_redone(trial, tmp_path, stopped):
    pause = {
        "lab": f"kill -{signal.SIGCONT} {os.getpid()}",
        "command": "(until grep -q 'State:.T' /proc/$$/status; do :; done; kill -CONT $$) & "
        "kill -STOP $$; sleep 0.3",
    }
    watched = "test -e seen || { touch seen | cat; exit; }"  # a serial run would be watched twice
    first = f"{watched}; echo >> runs; test -e once && exit; touch once; {pause[stopped]}; exit 1"
    assert trial(first, shell=True).status == "ok"
    assert (tmp_path / "runs").read_text() == "\n\n"


def test_a_command_that_kills_what_times_it_has_no_result(trial):
    for name in ("TERM", "KILL"):
        assert trial(f"kill -{name} $PPID; exec sleep 60", shell=True).status == "failed"


def test_a_cold_file_is_read_from_the_disk_on_every_run(trial, tmp_path):
    read = f'{PYTHON} -c \'import resource as r; open("{{scratch}}/f", "rb").read(); '
    read += "print(r.getrusage(r.RUSAGE_SELF).ru_inblock * 512 >= 4 << 20)' >> cold"
    keys = {"prepare": "head -c 4M /dev/urandom > {scratch}/f", "cold": ["{scratch}/f"]}
    sample = trial(read, shell=True, warmup=1, stdout="pipe", **keys)
    if "stays in memory" in sample.reason:
        pytest.skip("the scratch folder is not on a disk")
    runs = (tmp_path / "cold").read_text().split()  # a slow start adds the runs that check its pace
    assert runs[1:]
    assert set(runs) == {"True"}


def test_a_file_that_cannot_be_made_cold_fails_the_trial(trial):
    path = Path(f"/dev/shm/bytelab-test-{os.getpid()}")
    path.write_bytes(b"x" * 8192)
    try:
        assert "stays in memory" in trial("true", cold=[str(path)]).reason
    finally:
        path.unlink()
