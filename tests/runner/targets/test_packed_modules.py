"""A guest's first disk is a script for any shell, and then every module of the agent."""

import subprocess
import sys

import pytest

from bytelab.targets.guest import disks

IMPORT_AGENT = """
from bytelab.targets.guest.inside import packed
sys.meta_path.insert(0, packed._Modules(sys.stdin.buffer.read().partition(packed.SEPARATOR)[2]))
sys.addaudithook(lambda event, args: event == "open" and print("opened", args[0]))
from bytelab.targets.guest.inside import agent
print("agent is", agent.__file__)
import bytelab.perf.profiler
"""


def test_the_agent_reads_no_module_of_its_own_and_still_finds_the_others(tmp_path):
    with disks.boot_script(tmp_path) as disk:
        disk.seek(0)
        command = disks.python_command(sys.executable, IMPORT_AGENT)
        said = subprocess.check_output(command, stdin=disk, text=True)
    before, after = said.split("agent is ")
    assert ".py" not in before
    assert after.splitlines()[0].endswith("/guest/inside/agent.py")
    assert "/profiler." in after


@pytest.mark.parametrize("shell", ["sh", "bash"])
def test_a_shell_runs_the_script_and_none_of_what_follows(tmp_path, monkeypatch, shell):
    monkeypatch.setattr(disks, "agent_command", lambda *_: "echo agent")
    with disks.boot_script(tmp_path) as disk:
        command = [shell, f"/proc/self/fd/{disk.fileno()}"]
        done = subprocess.run(command, pass_fds=[disk.fileno()], capture_output=True)
    assert (done.returncode, done.stdout, done.stderr) == (0, b"agent\n", b"")
