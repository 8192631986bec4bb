"""What explain does around the command: streams, exits, missing tools, interruptions."""

import json
import os
import shutil
import signal
import subprocess
import sys
import time
from pathlib import Path

import pytest

from bytelab.explain.diagnosis import diagnose
from bytelab.explain.machine import load_machine
from bytelab.run.load import LoadWatch
from bytelab.run.session import open_session
from bytelab_analysis.cliffs.model import CliffMap
from made_up_machine import plant


@pytest.fixture
def env(tmp_path):
    return plant(tmp_path / "cache")[0]


def test_the_command_keeps_its_stdin_and_stdout_holds_only_json(bytelab, env):
    script = "tr a-z A-Z; echo grumble >&2; ls /proc/self/fd"
    done = bytelab("explain", "--json", "--", "sh", "-c", script, env=env, input="secret\n")
    assert json.loads(done.stdout)["findings"] == []
    assert "secret" not in done.stdout.lower()
    assert done.stderr.split()[-6:] == ["SECRET", "grumble", "0", "1", "2", "3"]


def test_findings_are_labelled_as_estimates_and_names_stay_text(bytelab, env, tmp_path):
    name = "[bold]é \x1b[2J"
    (tmp_path / name).write_bytes(bytes(1 << 16))
    done = bytelab("explain", "--output", "copy", "--", "dd", f"if={name}", "bs=256", env=env)
    assert "1. small-io in dd: an estimated" in done.stdout
    assert "[bold]é  [2J" in done.stdout
    assert (tmp_path / "copy").read_bytes() == bytes(1 << 16)


def test_a_loss_too_small_to_matter_shows_only_with_all(bytelab, env):
    words = ("--", "dd", "if=/dev/zero", "of=/dev/null", "bs=1", "count=3")
    assert "No findings" in bytelab("explain", *words, env=env).stdout
    assert "small-io" in bytelab("explain", "--all", *words, env=env).stdout


def test_a_command_that_fails_makes_explain_fail(bytelab, env):
    done = bytelab("explain", "--json", "--", "sh", "-c", "kill -SEGV $$", env=env, status=1)
    assert json.loads(done.stdout)["exit_status"] == 128 + signal.SIGSEGV


def test_a_child_that_outlives_the_command_is_followed(bytelab, env):
    dd = ["dd", "if=/dev/zero", "of=/dev/null", "bs=1", "count=2000"]
    script = f"import os, time; os.fork() and os._exit(0); time.sleep(0.5); os.execvp('dd', {dd})"
    done = bytelab("explain", "--", sys.executable, "-c", script, env=env)
    assert "small-io in dd" in done.stdout


def test_a_command_line_in_one_word_gets_the_remedy(bytelab, env):
    assert "sh -c" in bytelab("explain", "--", "cat x | wc", env=env, status=2).stderr


def only_tools(folder, *names):
    folder.mkdir()
    for name in names:
        (folder / name).symlink_to(shutil.which(name))
    return {"PATH": str(folder)}


def test_neither_perf_nor_strace_nor_binutils_is_needed(bytelab, env, tmp_path):
    bare = env | only_tools(tmp_path / "bin", "bash", "dd")
    words = ("dd", "if=/dev/zero", "of=/dev/null", "bs=1", "count=200")
    assert "small-io in dd" in bytelab("explain", *words, env=bare).stdout


def test_the_command_runs_once_and_finds_the_users_programs(bytelab, env, tmp_path):
    (tmp_path / "bin").mkdir()
    (tmp_path / "bin/python3").write_text("#!/bin/sh\necho mine >> runs\n")
    (tmp_path / "bin/python3").chmod(0o755)
    bytelab("explain", "python3", env=env | {"PATH": f"{tmp_path}/bin:{os.environ['PATH']}"})
    assert (tmp_path / "runs").read_text() == "mine\n"


def test_a_refused_ptrace_is_explained_and_the_command_is_not_run(bytelab, env, tmp_path):
    already_traced = ["strace", "-f", "--seccomp-bpf", "-e", "trace=none", "-o", os.devnull]
    done = bytelab("explain", "touch", "ran", env=env, prefix=already_traced, status=2)
    assert "ptrace is refused" in done.stderr
    assert not (tmp_path / "ran").exists()


def test_a_kernel_without_counters_gets_every_call_watched_and_a_note(env, monkeypatch):
    monkeypatch.setenv("XDG_CACHE_HOME", env["XDG_CACHE_HOME"])
    monkeypatch.setattr("bytelab.explain.tracing.tracer._kernel_keeps", lambda name: name != "io")
    words = ["dd", "if=/dev/zero", "of=/dev/null", "bs=1", "count=2500"]
    diagnosis = diagnose(words, subprocess.DEVNULL, refresh=False, minor=True)
    assert diagnosis.watched_calls == diagnosis.calls > 5000
    assert "stopped at every call" in diagnosis.notes[0]
    assert diagnosis.findings[0].kind == "small-io"


def alive(pid):
    try:
        return Path(f"/proc/{pid}/stat").read_text().rpartition(") ")[2][0] != "Z"
    except OSError:
        return False


@pytest.mark.parametrize("number", [signal.SIGTERM, signal.SIGKILL])
def test_an_interruption_leaves_nothing_running(env, number):
    script = "dd if=/dev/zero of=/dev/null bs=1 count=200 2>/dev/null; echo $$; exec sleep 600"
    with subprocess.Popen(
        [sys.executable, "-m", "bytelab", "explain", "--json", "--", "sh", "-c", script],
        env=os.environ | env,
        stdout=subprocess.PIPE,
        stderr=subprocess.PIPE,
    ) as lab:
        pid = next(int(line) for line in lab.stderr if line.strip().isdigit())
        lab.send_signal(number)
        stdout, _ = lab.communicate(timeout=60)
    deadline = time.monotonic() + 30
    while alive(pid) and time.monotonic() < deadline:
        time.sleep(0.02)
    assert not alive(pid)
    if number == signal.SIGTERM:
        assert lab.returncode == 130
        assert json.loads(stdout)["exit_status"] == 128 + signal.SIGTERM
        assert [finding["kind"] for finding in json.loads(stdout)["findings"]] == ["small-io"]


@pytest.mark.slow
@pytest.mark.parametrize("other_cpus", [0, 1.9])
def test_a_damaged_cache_is_measured_afresh_and_kept_only_if_the_machine_was_quiet(
    tmp_path, monkeypatch, other_cpus
):
    env, file = plant(tmp_path / "cache")
    file.write_text('{"costs": {')
    monkeypatch.setenv("XDG_CACHE_HOME", env["XDG_CACHE_HOME"])
    load = {"seconds": 1, "cpus": 2, "other_cpus": other_cpus, "steal": 0, "throttled": 0}
    monkeypatch.setattr(LoadWatch, "so_far", lambda _: load)
    monkeypatch.setattr("bytelab.explain.machine._ROUNDS", 1)
    monkeypatch.setattr("bytelab.cliffs.finder.find_cliffs", lambda *_, **__: CliffMap([]))
    with open_session() as session:
        machine = load_machine(session.executor, refresh=False)
        assert all(cost > 0 for cost in machine.costs.values())
        assert machine.message_ns("tcp", 64) > 0
        assert machine.file_copies["copy-file-range"] > 0
        if other_cpus:
            assert "other programs used" in machine.busy
            assert file.read_text() == '{"costs": {'
        else:
            assert load_machine(session.executor, refresh=False) == machine


@pytest.mark.slow
def test_memory_does_not_grow_with_the_trace(env):
    def peak_kib(calls):
        words = ["dd", "if=/dev/zero", "of=/dev/null", "bs=1", f"count={calls // 2}"]
        argv = [sys.executable, "-m", "bytelab", "explain", "--", *words]
        lab = subprocess.Popen(argv, env=os.environ | env, stdout=subprocess.DEVNULL)
        _, status, usage = os.wait4(lab.pid, 0)
        lab.returncode = status
        assert status == 0
        return usage.ru_maxrss

    assert peak_kib(1_000_000) - peak_kib(100_000) < 4096
