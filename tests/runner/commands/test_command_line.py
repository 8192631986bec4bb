import contextlib
import csv
import json
import os
import pty
import socket
import subprocess
import sys

import pytest

from authoring import write_experiment
from bytelab.privacy import scrub_command_line


def test_a_quick_bench_all_measures_all_four_families_and_renders_them(bytelab, tmp_path):
    done = bytelab("bench-all", "--quick", "--only=*", "--rounds=1", "--no-profile", "--out=run")
    rows = list(csv.DictReader(bytelab("export", "run", "--format=csv").stdout.splitlines()))
    measured = {row["experiment"] for row in rows if row["status"] == "ok" and int(row["bytes"])}
    page = (tmp_path / "run/report/index.html").read_text()
    for experiment in ("pipe-ladder", "fizzbuzz", "fsread-languages", "memcpy-offsets"):
        assert experiment in measured
        assert experiment in page
    assert "run/report/index.html" in done.stdout
    assert "under 6 rounds there is no 95% interval" in done.stdout
    assert "round 1 of 1" in done.stderr
    assert "\x1b" not in done.stdout + done.stderr


def test_a_terminal_gets_a_bar_with_the_time_left(tmp_path):
    ours, theirs = pty.openpty()
    command = [sys.executable, "-m", "bytelab", "run", write_experiment(tmp_path, command="true")]
    env = os.environ | {"TERM": "xterm", "COLUMNS": "100"}
    shown = b""
    with subprocess.Popen(command, cwd=tmp_path, env=env, stdout=theirs, stderr=theirs) as lab:
        os.close(theirs)
        with contextlib.suppress(OSError):
            while data := os.read(ours, 4096):
                shown += data
    os.close(ours)
    assert lab.returncode == 0
    assert "━" in shown.decode()
    assert b" left  round 8 of 8" in shown


def test_help_loads_nothing_heavy(bytelab):
    done = bytelab("--help", env={"PYTHONPROFILEIMPORTTIME": "1"})
    loaded = {line.split("|")[-1].strip() for line in done.stderr.splitlines()}
    assert "bench-all" in done.stdout
    assert "click" in loaded
    assert not loaded & {"jinja2", "matplotlib", "msgspec", "numpy", "rich", "scipy"}


def test_a_dry_run_shows_the_commands_and_writes_nothing(bytelab, tmp_path):
    done = bytelab("run", "pipe-ladder", "--where=name=busy-loop", "--dry-run")
    assert "--huge --busy | pipe-read --via splice --busy" in done.stdout
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize(
    ("words", "message"),
    [
        (["run", "pipe-lader"], "did you mean 'pipe-ladder'?"),
        (["rn"], "did you mean 'run'?"),
        (["run", "absent.toml"], "absent.toml: No such file"),
        (["run", "pipe-ladder", "--cpus=8000"], "CPU 8000 is offline"),
        (["run", "pipe-ladder", "--cpus=a"], "not a list of CPUs"),
        (["bench-all", "--quick", "--full"], "not both"),
        (["resume", "."], "not a run directory"),
    ],
)
def test_bad_usage_exits_2_and_says_why(bytelab, words, message):
    assert message in bytelab(*words, status=2).stderr


def test_list_names_the_experiments_with_their_tier(bytelab):
    rows = [line.split()[:2] for line in bytelab("list").stdout.splitlines()]
    assert ["pipe-ladder", "quick"] in rows


def test_doctor_gives_a_remedy_for_every_problem(bytelab):
    lines = bytelab("doctor", env={"GLIBC_TUNABLES": "glibc.cpu.hwcaps=-ERMS"}).stdout.splitlines()
    problems = [place for place, line in enumerate(lines) if " ! " in line]
    assert any("tunables are set" in lines[place] for place in problems)
    assert all("remedy: " in lines[place + 1] for place in problems)


def test_an_existing_run_is_never_overwritten(bytelab, tmp_path):
    words = ["run", write_experiment(tmp_path, command="true"), "--rounds=1", "--out=run"]
    bytelab(*words)
    before = (tmp_path / "run/samples.jsonl").read_bytes()
    assert "exists already" in bytelab(*words, status=2).stderr
    assert (tmp_path / "run/samples.jsonl").read_bytes() == before


def test_a_run_of_a_newer_format_is_refused(bytelab, tmp_path):
    (tmp_path / "manifest.json").write_text(json.dumps({"format": 99}))
    assert "run format 99" in bytelab("export", ".", "--format=csv", status=2).stderr


def test_a_run_names_no_person_or_host(bytelab, tmp_path):
    home = tmp_path / "home/someuser"
    home.mkdir(parents=True)
    host = socket.gethostname()
    body = f'matrix.file = ["{home}/data"]'
    script = 'echo "$USER on $(uname -n) lacks" {file} {scratch} >&2; exit 3'
    path = write_experiment(home, body, command=script, shell=True)
    env = {"HOME": str(home), "USER": "someuser"}
    bytelab("run", path, "--rounds=1", "--out=run", env=env, status=1)
    text = "".join(p.read_text() for p in (tmp_path / "run").rglob("*") if p.is_file())
    assert "lacks ~/data SCRATCH" in text
    assert "someuser" not in text
    assert len(host) <= 3 or host == "localhost" or f"on {host} " not in text


def test_the_kernel_command_line_loses_what_identifies_a_disk():
    line = "BOOT_IMAGE=/vmlinuz root=UUID=1234 ro rd.luks.name=x psi=1 ip=10.0.0.1 -- --secret"
    assert scrub_command_line(line) == "ro psi=1"
