"""Temporary trees and children go with the lab."""

import subprocess
import sys
from pathlib import Path

from bytelab.execute.workspace import open_workspace

KILLED = """
import os, pathlib, subprocess, sys
from bytelab.execute.workspace import open_workspace
with open_workspace(pathlib.Path(sys.argv[1])) as space:
    (space.path / "tree/deep").mkdir(parents=True)
    (space.path / "tree").chmod(0o500)
    script = "env -i sleep 300 & a=$!; setsid sleep 300 & echo $$ $a $!; wait"
    with space.popen(["sh", "-c", script], stdout=subprocess.PIPE, text=True) as child:
        print(child.stdout.readline(), flush=True)
        os.kill(os.getpid(), 9)
"""


def test_a_killed_lab_leaves_neither_its_tree_nor_its_children(tmp_path):
    # The guard and the children hold stderr, so this returns only when they have all gone.
    done = subprocess.run([sys.executable, "-c", KILLED, tmp_path], capture_output=True, timeout=60)
    assert len(done.stdout.split()) == 3, done.stderr
    assert not list(tmp_path.iterdir())


def test_a_workspace_runs_commands_and_keeps_clear_of_one_in_use(tmp_path):
    with open_workspace(tmp_path) as first, open_workspace(tmp_path):
        done = first.run(["sh", "-c", "pwd; exit 3"], cwd=first.path, stdout=subprocess.PIPE)
        assert (done.returncode, Path(done.stdout.decode().strip())) == (3, first.path)
    assert not list(tmp_path.iterdir())
