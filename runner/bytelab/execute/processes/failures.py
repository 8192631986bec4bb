"""Decides from a pipeline's exits whether its output may be believed."""

import os
import signal

from bytelab.execute.processes.launch import MAX_OUTPUT, Exit, Outcome
from bytelab.privacy import redact
from bytelab.restrictions import cgroups
from bytelab_analysis.model import Status

EXIT_SKIP = 77
_MAX_MESSAGE = 300


class NoResult(Exception):
    """A trial gave no measurement. The message is the reason."""

    def __init__(self, status: Status, reason: str) -> None:
        super().__init__(reason)
        self.status = status


def require_success(outcome: Outcome, ignore_failure: bool = False) -> None:
    """Raises NoResult if a pipeline failed. Any stage but the last may die of SIGPIPE."""
    for stage in outcome.exits:
        if stage.start_errno:
            why = os.strerror(stage.start_errno)
            raise NoResult("failed", f"could not start {stage.name}: {why}")
        if stage.code == EXIT_SKIP and not ignore_failure:
            raise NoResult("skipped", _last_words(stage) or f"{stage.name} cannot run here")
    for stage in outcome.exits:
        cut_off = stage.code == -signal.SIGPIPE and stage is not outcome.exits[-1]
        if stage.ended_ns and stage.code and not (cut_off or (ignore_failure and stage.code > 0)):
            said = _last_words(stage).removeprefix(f"{stage.name}: ")
            fate = f"{stage.name} {_fate(stage.code)}"
            raise NoResult("failed", f"{fate}: {said}" if said else fate)
    if outcome.flooded:
        worst = max(outcome.exits, key=lambda s: len(s.stdout) + len(s.stderr) + len(s.report))
        raise NoResult(
            "failed", f"{worst.name} flooded its output with over {MAX_OUTPUT >> 20} MiB"
        )
    if outcome.timed_out:
        hung = " and ".join(stage.name for stage in outcome.exits if not stage.ended_ns)
        limit = f"{outcome.timeout_s:g} s (--timeout, or timeout_s in a file)"
        raise NoResult("timeout", f"{hung or 'a child process'} did not end within {limit}")
    if not (outcome.began_ns and all(stage.ended_ns for stage in outcome.exits)):
        raise NoResult("failed", "the process that timed it was killed")


def _fate(code: int) -> str:
    if code > 0:
        return f"exited with status {code}"
    name = next((known.name for known in signal.Signals if known == -code), f"signal {-code}")
    if -code != signal.SIGKILL:
        return f"was killed by {name}"
    return f"was killed by {name} ({cgroups.killing_limit() or 'out of memory?'})"


def _last_words(stage: Exit) -> str:
    said = os.fsencode(
        redact(os.fsdecode(bytes(stage.stderr[-65536:])))
    )  # a cut could split a secret
    lines = said[-4096:].decode(errors="replace").strip().splitlines() or [""]
    return "".join(c if c.isprintable() else " " for c in lines[-1])[:_MAX_MESSAGE]
