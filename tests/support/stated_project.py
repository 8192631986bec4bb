"""A repository whose program states its own speed, so that a gate or a bisection has one answer."""

import contextlib
import os
import subprocess
import sys
import time
from pathlib import Path

from scratch import git

# It notes each build in $BUILDS, and leaves a program that works only at the path of its build.
BUILD = """echo "$PWD" >>"$BUILDS"
[[ ! -e broken ]] || { echo 'cost.c:1: error: it is broken' >&2; exit 3; }
[[ ! -e stall || ! -e $BUILDS.stall ]] || { echo $$ >"$BUILDS.pid"; exec env -i sleep 300; }
total=0
for cost in $(find . -type f -name '*.ns' -exec cat {} +); do total=$((total + cost)); done
echo "{\\"bytes\\": 4096, \\"ns\\": $total}" >record
printf '#!/usr/bin/env bash\\ncat %q >&"$BYTELAB_REPORT_FD"\\n' "$PWD/record" >program
chmod +x program
"""
EXPERIMENT = """[[experiment]]
name = "stated"
timer = "self"
command = "./program"
"""
OPTIONS = ("--build", "bash build.sh", "--only", "bench.toml")


def commit(folder, message="Change", **files):
    """`cost=5` writes cost.ns, which the build sums. True makes a file, and None deletes it."""
    for name, value in files.items():
        if value is None:
            (folder / name).unlink()
        elif value is True:
            (folder / name).touch()
        else:
            (folder / f"{name}.ns").write_text(f"{value}\n")
    git(folder, "add", "--all")
    git(folder, "commit", "--quiet", "--allow-empty", "--no-gpg-sign", "--message", message)
    return git(folder, "rev-parse", "HEAD")


def create(folder):
    folder.mkdir()
    git(folder, "init", "--quiet", "--initial-branch", "main")
    (folder / "build.sh").write_text(BUILD)
    (folder / "bench.toml").write_text(EXPERIMENT)
    commit(folder, "Begin", cost=1000)
    return folder


def builds():
    return Path(os.environ["BUILDS"]).read_text().splitlines()


def snapshot(folder):
    """Every file with its time and content, those of .git among them."""
    return {p: (p.stat().st_mtime_ns, p.is_file() and p.read_bytes()) for p in folder.rglob("*")}


def wait_for(condition):
    deadline = time.monotonic() + 120
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.02)


def is_running(pid):
    try:
        return Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()[0] != "Z"
    except OSError:
        return False


@contextlib.contextmanager
def stalled(folder, *words):
    """The lab, and the id of a build of it that hangs: that of a commit with the file `stall`."""
    switch, noted = (Path(f"{os.environ['BUILDS']}.{name}") for name in ("stall", "pid"))
    switch.touch()
    command = [sys.executable, "-m", "bytelab", *map(str, words)]
    with subprocess.Popen(command, cwd=folder, stderr=subprocess.PIPE, text=True) as lab:
        try:
            wait_for(lambda: lab.poll() is not None or (noted.exists() and noted.read_text()))
            assert lab.poll() is None, lab.stderr.read()
            yield lab, int(noted.read_text())
        finally:
            lab.kill()
            switch.unlink()
