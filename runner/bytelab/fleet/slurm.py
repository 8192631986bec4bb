"""Slurm, through its ordinary commands. It needs no accounting database."""

import os
import subprocess
from collections.abc import Sequence
from dataclasses import dataclass

from bytelab_analysis.errors import InputError

_ENDED = (
    "BOOT_FAIL",
    "CANCELLED",
    "COMPLETED",
    "DEADLINE",
    "FAILED",
    "NODE_FAIL",
    "OUT_OF_MEMORY",
    "PREEMPTED",
    "TIMEOUT",
    "UNKNOWN",  # ours, for a job that Slurm does not list any more
)
# A run is one process on one machine, alone there. Requeued, it could go on somewhere else.
_WHOLE_NODE = ("--nodes=1", "--ntasks=1", "--exclusive", "--mem=0", "--no-requeue")


class SlurmError(Exception):
    """A command failed; the message is its own."""


@dataclass(frozen=True)
class State:
    name: str = "UNKNOWN"
    reason: str = ""  # why it is waiting

    @property
    def ended(self) -> bool:
        return self.name in _ENDED

    def __str__(self) -> str:
        return f"{self.name} ({self.reason})" if self.reason else self.name


def expand_nodes(pattern: str) -> list[str]:
    """`n[1-3]` is three nodes."""
    try:
        nodes = _call("scontrol", "show", "hostnames", "--", pattern).split()
    except SlurmError as error:
        raise InputError(f"--node {pattern}: {error}") from error
    if not nodes:
        raise InputError(f"--node '{pattern}' names no node; write it like n1 or 'n[1-4]'")
    return nodes


def submit(name: str, script: str, options: Sequence[str]) -> str:
    """Returns the job's id. Later options win, so none of the user's can share the node."""
    fixed = ["--parsable", f"--job-name={name}", "--output=/dev/null", *_WHOLE_NODE]
    return _call("sbatch", *options, *fixed, script=script).strip().partition(";")[0]


def states(name: str) -> dict[str, State]:
    """Of the jobs called `name`, by id. Asking by id would fail once one has been forgotten."""
    options = ["--noheader", "--all", "--states=all", f"--name={name}", "--format=%i|%T|%r"]
    rows = (line.split("|", 2) for line in _call("squeue", *options).splitlines() if "|" in line)
    return {
        job: State(state, reason if state == "PENDING" and reason != "None" else "")
        for job, state, reason in rows
    }


def cancel(jobs: Sequence[str]) -> None:
    if jobs:
        _call("scancel", *jobs)


def _call(*command: str, script: str = "") -> str:
    # A user's defaults for these two would hide jobs, or make scancel ask.
    env = {k: v for k, v in os.environ.items() if not k.startswith(("SQUEUE_", "SCANCEL_"))}
    try:
        done = subprocess.run(command, input=os.fsencode(script), capture_output=True, env=env)
    except FileNotFoundError as error:
        raise InputError(
            f"{command[0]} is not on PATH; run `bytelab fleet` on a Slurm cluster's login node"
        ) from error
    if done.returncode:
        said = " ".join(done.stderr.decode(errors="replace").split())
        raise SlurmError(said or f"{command[0]} exited with {done.returncode}")
    return done.stdout.decode(errors="replace")
