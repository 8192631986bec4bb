"""Decides from a pipeline's exits whether its output may be believed."""

import signal

from bytelab.execute.process import MAX_OUTPUT, Exit, Outcome
from bytelab_analysis.model import Status

EXIT_SKIP = 77
_MAX_MESSAGE = 300


class NoResult(Exception):
    """A trial gave no measurement. The message is the reason."""

    def __init__(self, status: Status, reason: str) -> None:
        super().__init__(reason)
        self.status = status


def require_success(outcome: Outcome) -> None:
    """Raises NoResult. A stage may die of SIGPIPE only because a later one finished its work."""
    for stage in outcome.exits:
        if stage.code == EXIT_SKIP:
            raise NoResult("skipped", _last_words(stage) or f"{stage.name} cannot run here")
    for stage in outcome.exits:
        cut_off = stage.code == -signal.SIGPIPE and stage is not outcome.exits[-1]
        if stage.ended_ns and stage.code and not cut_off:
            said = _last_words(stage).removeprefix(f"{stage.name}: ")
            raise NoResult("failed", f"{stage.name} {_fate(stage.code)}{said and ': '}{said}")
    if outcome.flooded:
        worst = max(outcome.exits, key=lambda s: len(s.stdout) + len(s.stderr) + len(s.report))
        raise NoResult(
            "failed", f"{worst.name} flooded its output with over {MAX_OUTPUT >> 20} MiB"
        )
    if outcome.timed_out:
        hung = " and ".join(stage.name for stage in outcome.exits if not stage.ended_ns)
        raise NoResult(
            "timeout", f"{hung or 'a child process'} did not end within {outcome.timeout_s:g} s"
        )


def _fate(code: int) -> str:
    if code > 0:
        return f"exited with status {code}"
    name = next((known.name for known in signal.Signals if known == -code), f"signal {-code}")
    return f"was killed by {name}" + (" (out of memory?)" if -code == signal.SIGKILL else "")


def _last_words(stage: Exit) -> str:
    lines = stage.stderr[-4096:].decode(errors="replace").strip().splitlines() or [""]
    return "".join(c if c.isprintable() else " " for c in lines[-1])[:_MAX_MESSAGE]
