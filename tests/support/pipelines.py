"""Runs the workloads as a person would, from a shell."""

import ctypes
import json
import os
import subprocess

from bytelab.install import lab

PR_SET_THP_DISABLE = 41


def shell(script, status=0, **options):
    """Every stage must succeed. The workloads are on the PATH."""
    done = subprocess.run(
        ["bash", "-o", "pipefail", "-c", script],
        env=os.environ | {"PATH": lab.search_path()},
        capture_output=True,
        timeout=120,
        **options,
    )
    assert done.returncode == status, done.stderr.decode()
    return done


def last_record(done):
    return json.loads(done.stderr.splitlines()[-1])


def refusing(call, error="EPERM"):
    """A prefix under which a system call fails, as it does under a strict container profile."""
    return f"strace -f -o /dev/null -e trace={call} -e inject={call}:error={error}"


def without_huge_pages():
    """A `preexec_fn`, after which the process and its children get no transparent huge pages."""
    ctypes.CDLL(None).prctl(PR_SET_THP_DISABLE, 1, 0, 0, 0)
