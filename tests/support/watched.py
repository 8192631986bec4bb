"""Runs that are really carried out, and programs to watch in them."""

import subprocess
import sys

from authoring import define
from bytelab.driver import start_run
from bytelab.plan import build_plan
from bytelab_analysis.summary import Summary

PYTHON = f"'{sys.executable}' -IS"

# Runs its arguments as a container's profile might: every call of ptrace fails.
_NO_PTRACE = r"""
#include <linux/filter.h>
#include <linux/seccomp.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <unistd.h>
int main(int argc, char **argv) {
    struct sock_filter code[] = {
        BPF_STMT(BPF_LD | BPF_W | BPF_ABS, 0),
        BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, SYS_ptrace, 0, 1),
        BPF_STMT(BPF_RET | BPF_K, ACTION),
        BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ALLOW),
    };
    struct sock_fprog filter = {4, code};
    if (prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) || prctl(PR_SET_SECCOMP, 2, &filter))
        return 99;
    return execvp(argv[1], argv + 1);
}
"""


def compiled(path, source, *flags):
    command = ["cc", "-O1", "-w", "-xc", "-", "-xnone", "-o", path, *flags]
    subprocess.run(command, input=source, text=True, check=True)
    return path


def without_ptrace(folder, kills=False):
    """A prefix for the `bytelab` fixture."""
    action = "SECCOMP_RET_KILL_PROCESS" if kills else "(SECCOMP_RET_ERRNO | 1)"
    return [compiled(folder / "no-ptrace", _NO_PTRACE, f"-DACTION={action}")]


def script(path, text):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(f"#!/bin/sh\n{text}\n")
    path.chmod(0o755)
    return path


def carried_out(folder, body="", rounds=1, **keys):
    """The summary of a run of one shell experiment, whose file is in `folder`."""
    plan = build_plan(define(folder, body, **{"shell": True} | keys), rounds, 1, controls=False)
    number = len(list(folder.glob("run-*")))
    return Summary(start_run(plan, folder / f"run-{number}"))


def footprint(folder, command, **keys):
    [result] = carried_out(folder, command=command, **keys).results
    assert result.status == "ok", result.reasons
    return result.footprint


def doubts(folder, first, second, rounds=1, **keys):
    body = "\n".join(
        f"[[experiment.cell]]\nname = '{n}'\ncommand = '''{c} '''"
        for n, c in (("a", first), ("b", second))
    )
    [comparison] = carried_out(folder, body, rounds, **keys).comparisons
    assert not comparison.doubts or comparison.verdict == "inconclusive"
    return [doubt.name for doubt in comparison.doubts]
