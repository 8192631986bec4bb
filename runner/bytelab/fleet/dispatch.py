"""Hands the jobs to Slurm and follows them to their end."""

import secrets
import sys
import time
from collections.abc import Sequence
from pathlib import Path

from bytelab.fleet import slurm
from bytelab.fleet.jobs import Job
from bytelab_analysis.files.text import printable

_LONGEST_PAUSE_S = 20  # the controller serves a whole cluster
_SILENCE_S = 600  # long enough for a controller to restart or fail over


def dispatch(
    jobs: Sequence[Job], command: Sequence[str], options: Sequence[str], fleet: Path, wait_s: float
) -> None:
    """Leaves each job's state and problem in it. If it is interrupted, it cancels them."""
    name = f"bytelab-{secrets.token_hex(4)}"
    try:
        for job in jobs:
            try:
                job.id = slurm.submit(name, job.script(command, fleet), [*options, job.selector])
            except slurm.SlurmError as error:
                job.problem = f"Slurm refused the job: {error}"
                _say(job, job.problem)
            else:
                job.state = slurm.State("SUBMITTED")
        _follow(name, jobs, wait_s)
    except KeyboardInterrupt:
        _give_up([job for job in jobs if not job.state.ended], "interrupted")
        raise


def _follow(name: str, jobs: Sequence[Job], wait_s: float) -> None:
    began = answered = time.monotonic()
    while active := [job for job in jobs if not job.state.ended]:
        time.sleep(min(0.5 + (time.monotonic() - began) / 20, _LONGEST_PAUSE_S))
        try:
            states = slurm.states(name)
        except slurm.SlurmError as error:
            print(printable(f"warning: {error}"), file=sys.stderr)
            if time.monotonic() - answered > _SILENCE_S:
                _give_up(active, "Slurm stopped answering")
            continue
        answered = time.monotonic()
        for job in active:
            if (state := states.get(job.id, slurm.State())) != job.state:
                job.state = state
                _say(job, f"job {job.id} {state}")
            if state.name == "PENDING" and answered - began > wait_s:
                _give_up([job], f"still {state} when --max-wait ran out")


def _give_up(jobs: Sequence[Job], why: str) -> None:
    ids, state = [job.id for job in jobs], slurm.State("CANCELLED")
    try:
        slurm.cancel(ids)
    except slurm.SlurmError:
        state, why = slurm.State(), f"{why}; it may go on until you run `scancel {' '.join(ids)}`"
    for job in jobs:
        job.state, job.problem = state, why
        _say(job, f"job {job.id} {state}: {why}")


def _say(job: Job, news: str) -> None:
    print(printable(f"{job.label}: {news}"), file=sys.stderr)
