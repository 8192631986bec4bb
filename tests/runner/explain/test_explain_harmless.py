"""Under explain, a command keeps its signals, descriptors, daemons, tracers and privileges."""

import contextlib
import json
import os
import shutil
import signal
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import pytest

from bytelab.install import lab
from made_up_machine import plant

EXPLAIN = [sys.executable, "-m", "bytelab", "explain", "--json", "--output", "out", "--"]
PYTHON = [sys.executable, "-I", "-S", "-c"]
NOBODY = 65534
# Logs each signal as it comes, and shuts down at the end of its input.
LISTENER = """
import os, select, signal, sys
if sys.argv[1:]:
    os.setpgid(0, 0)
for number in signal.SIGINT, signal.SIGTERM, signal.SIGHUP, signal.SIGQUIT, signal.SIGUSR1:
    signal.signal(number, lambda number, _: os.write(2, b"%d\\n" % number))
os.write(2, b"ready\\n")
while not select.select([0], [], [], 0.05)[0]:  # Python misses a signal just before a call
    pass
sys.exit("shut down")
"""


@pytest.fixture
def env(tmp_path):
    return plant(tmp_path / "cache")[0]


@pytest.fixture
def start(tmp_path, env):
    """Starts explain as a shell starts a job, with pipes for its three streams."""
    with contextlib.ExitStack() as stack:

        def run(*command, **options):
            streams = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.PIPE)
            options |= {"cwd": tmp_path, "env": os.environ | env, "process_group": 0, "text": True}
            job = stack.enter_context(subprocess.Popen([*EXPLAIN, *command], **streams, **options))
            stack.callback(job.kill)
            return job

        yield run


def wait_until(condition):
    deadline = time.monotonic() + 60
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.01)


def status_of(pid, field):
    lines = Path(f"/proc/{pid}/status").read_text().splitlines()
    return next(line.split()[1] for line in lines if line.startswith(f"{field}:"))


def compiled(folder, source, *flags):
    done = subprocess.run(
        ["cc", *flags, "-o", folder / "program", "-xc", "-"], input=source.encode()
    )
    if done.returncode:
        pytest.skip(f"the compiler cannot build with {flags}")
    return folder / "program"


@pytest.mark.parametrize(
    ("send", "own_group"),
    [(os.killpg, []), (os.kill, []), (os.killpg, ["in a group of its own"])],
    ids=["as a terminal does", "to the lab alone", "past a group of its own"],
)
def test_each_signal_reaches_the_command_once_and_it_gets_to_shut_down(start, send, own_group):
    job = start(*PYTHON, LISTENER, *own_group)
    assert job.stderr.readline() == "ready\n"
    for name in ("INT", "USR1", "TERM", "HUP", "QUIT", "INT"):
        send(job.pid, number := signal.Signals[f"SIG{name}"])
        assert job.stderr.readline() == f"{number.value}\n"
    stdout, stderr = job.communicate(timeout=60)
    result = json.loads(stdout)
    assert (stderr, job.returncode) == ("shut down\n", 130)
    assert (result["exit_status"], result["interrupted"]) == (1, True)


def test_a_stop_and_a_continuation_fail_an_epoll_wait_as_they_do_untraced(start, tmp_path):
    source = """#include <stdio.h>
        #include <sys/epoll.h>
        int main(void) {
            fputs("ready\\n", stderr);
            epoll_wait(epoll_create1(0), &(struct epoll_event){0}, 1, -1);
            perror("woken");
        }"""
    job = start(compiled(tmp_path, source))
    assert job.stderr.readline() == "ready\n"

    def ended_after_a_stop():
        for number in (signal.SIGTSTP, signal.SIGCONT):
            os.killpg(job.pid, number)
            time.sleep(0.1)
        return job.poll() is not None

    wait_until(ended_after_a_stop)
    assert (job.stderr.read(), job.returncode) == ("woken: Interrupted system call\n", 0)


def test_the_command_inherits_the_signal_mask_and_what_is_ignored(start, tmp_path):
    def prepare():
        signal.signal(signal.SIGHUP, signal.SIG_IGN)
        signal.pthread_sigmask(signal.SIG_BLOCK, {signal.SIGUSR2})

    words = ["grep", "-E", "^Sig(Blk|Ign)", "/proc/self/status"]
    start(*words, preexec_fn=prepare).communicate(timeout=60)
    assert (tmp_path / "out").read_bytes() == subprocess.check_output(words, preexec_fn=prepare)


def test_an_inherited_pipe_is_open_and_closes_when_the_command_closes_it(start):
    ours, theirs = os.pipe()
    script = f"echo hello >&{theirs}; exec {theirs}>&-; read -r line"
    job = start("bash", "-c", script, pass_fds=[theirs])
    os.close(theirs)
    with open(ours) as pipe:
        assert pipe.read() == "hello\n"
    job.communicate("go on\n", timeout=60)
    assert job.returncode == 0


@pytest.mark.parametrize("launcher", ["setsid", "nohup"])
def test_a_daemon_is_left_running_untraced_and_holds_nothing_up(start, tmp_path, launcher):
    job = start("sh", "-c", f"{launcher} sleep 600 >/dev/null 2>&1 & echo $!")
    stdout, _ = job.communicate(timeout=60)
    pid = int((tmp_path / "out").read_text())
    try:
        wait_until(lambda: (status_of(pid, "TracerPid"), status_of(pid, "State")) == ("0", "S"))
        assert "was left running" in json.loads(stdout)["notes"][0]
    finally:
        os.kill(pid, signal.SIGKILL)


def test_a_daemon_that_is_let_go_in_a_write_that_was_cut_still_finishes_it(start, tmp_path):
    script = """if 1:
        import os, select, signal, sys, time
        if pid := os.fork():
            while select.select([], [int(sys.argv[1])], [], 0)[1]:
                time.sleep(0.01)
            os.kill(pid, signal.SIGWINCH)
            sys.exit(time.sleep(0.1))
        os.setsid(), os.close(2)
        os.write(int(sys.argv[1]), bytes(1 << 20))"""
    ours, theirs = os.pipe()
    job = start(*PYTHON, script, str(theirs), pass_fds=[theirs])
    os.close(theirs)
    with open(ours, "rb") as pipe:
        job.communicate(timeout=60)
        assert len(pipe.read()) == 1 << 20


def test_a_command_can_trace_its_own_child(bytelab, env, tmp_path):
    done = bytelab("explain", "strace", "-f", "-o", "log", "sh", "-c", "sleep 0; echo hi", env=env)
    assert 'write(1, "hi\\n", 3)' in (tmp_path / "log").read_text()
    assert "the command traces it itself" in done.stdout


def test_a_leak_checker_works_after_many_calls(bytelab, env, tmp_path):
    source = "int getppid(void); int main(void) { for (int i = 0; i < 9999; i++) getppid(); }"
    program = compiled(tmp_path, source, "-fsanitize=leak")
    if subprocess.run([program]).returncode:
        pytest.skip("the leak checker does not work here")
    assert bytelab("explain", program, env=env).stderr == ""


@pytest.mark.skipif(os.geteuid() != 0, reason="only root can make a program for another user")
@pytest.mark.parametrize("before", ["", "for i in $(seq 3000); do : >/dev/null; done; "])
def test_a_set_user_id_program_keeps_its_privilege(before):
    """The tracer is run by itself, since another user may be unable to read the lab."""
    with tempfile.TemporaryDirectory() as folder, open(os.devnull, "wb") as events:
        os.chmod(folder, 0o755)
        tracer = shutil.copy(lab.bin_dir() / "explain-watch", folder)
        program = shutil.copy(shutil.which("id"), folder)
        os.chown(program, NOBODY - 1, NOBODY)
        os.chmod(program, 0o4755)
        words = ["sh", "-c", f"{before}exec ./id -u"]
        options = {"cwd": folder, "user": NOBODY, "group": NOBODY, "pass_fds": [events.fileno()]}
        if int(subprocess.check_output(words, **options)) == NOBODY:
            pytest.skip("set-user-ID has no effect here")
        traced = [tracer, str(events.fileno()), "sample", *words]
        assert int(subprocess.check_output(traced, **options)) == NOBODY - 1


@pytest.mark.skipif(os.geteuid() != 0, reason="only root can run a program as another user")
def test_an_undumpable_program_is_let_go_with_its_reads_whole():
    source = """#include <fcntl.h>
        #include <sys/prctl.h>
        #include <unistd.h>
        char block[1 << 20];
        int main(void) {
            int zero = open("/dev/zero", O_RDONLY);
            for (int i = 0; i < 2000; i++)
                getppid();
            prctl(PR_SET_DUMPABLE, 0);
            usleep(20000);
            for (int i = 0; i < 1000; i++)
                if (read(zero, block, sizeof(block)) != sizeof(block))
                    return write(1, "short", 5);
        }"""
    with tempfile.TemporaryDirectory() as folder, tempfile.TemporaryFile() as events:
        os.chmod(folder, 0o755)
        tracer = shutil.copy(lab.bin_dir() / "explain-watch", folder)
        words = [tracer, str(events.fileno()), "sample", compiled(Path(folder), source)]
        assert not subprocess.check_output(words, user=NOBODY, pass_fds=[events.fileno()])
        events.seek(0)
        assert b'"reason":"hidden"' in events.read()
