"""The transport programs under ASan and UBSan, with calls that can be made to come up short."""

import functools
import json
import os
import re
import subprocess
from pathlib import Path

from folders import ROOT

HERE = Path(__file__).resolve().parent
WRAPPED = """read pread recv write send vmsplice sendfile splice copy_file_range ioctl
    io_uring_submit_and_wait"""


@functools.cache
def build(folder):
    """Returns the environment in which those programs are the ones found."""
    wraps = " ".join(f"-Wl,--wrap={name}" for name in WRAPPED.split())
    flags = "-O0 -U_FORTIFY_SOURCE -fsanitize=address,undefined -fno-sanitize-recover=all"
    settings = [f"CFLAGS={flags}", f"LDFLAGS={HERE}/short_calls.c {wraps} -luring"]
    subprocess.run(
        ["make", "-s", "-C", ROOT, f"BUILD={folder}", *settings, "workloads-transport"], check=True
    )
    # The leak check stops the process with ptrace, which fails under strace.
    options = {"ASAN_OPTIONS": "exitcode=99:detect_leaks=0", "UBSAN_OPTIONS": "exitcode=99"}
    return os.environ | options | {"PATH": f"{folder}/bin:{os.environ['PATH']}"}


def run(env, script, status=0, **variables):
    done = subprocess.run(
        ["bash", "-o", "pipefail", "-c", script],
        env=env | variables,
        capture_output=True,
        text=True,
        timeout=120,
    )
    assert status in (None, done.returncode), done.stderr
    assert not re.search("Sanitizer|runtime error", done.stderr), done.stderr
    return done


def reported(done):
    """All of a program's records as one, with its facts and metrics at the top."""
    merged = {}
    for record in map(json.loads, done.stderr.splitlines()):
        merged |= record | record["facts"] | record.get("metrics", {})
    return merged
