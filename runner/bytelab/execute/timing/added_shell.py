"""Tells when `measure` need add no shell, and keeps an added shell's memory out of the figures.

The kernel carries a process's peak across exec, so a command that is smaller than its shell shows
the shell's peak. One that needs no shell is then run without it, untimed; any other has no figure.
"""

import os
import re
import shlex
from collections.abc import Callable
from dataclasses import replace

from bytelab.execute.processes.failures import NoResult
from bytelab.execute.processes.launch import Launch, Outcome
from bytelab.execute.processes.resolver import which
from bytelab.execute.timing.records import Record
from bytelab_analysis.model import Cell, Pipeline, Trial

_PEAK = "peak_rss_bytes"
_ADDED_SHELL = ["bash", "-o", "pipefail", "-c"]
ADDED_LINE = "\nset -- $? "  # where the line that `measure` adds to a script begins
_SHELL_GROWTH = 1.25  # a shell that does something touches more pages than an idle one
_ROUNDS_RUN_AGAIN = 12  # enough for an interval, and each doubles what a trial costs
_LITERAL = r"""(?:[\w@%+=:,./ \t-]|'[^']*'|"[^"$`\\]*")+"""  # a shell would only split this


def plain_pipeline(command: str, exists: Callable[[str], bool]) -> Pipeline:
    """Splits a command line into stages if it needs no shell. Otherwise there are none."""
    if not re.fullmatch(rf"{_LITERAL}(?:\|{_LITERAL})*", command):
        return []

    def is_program(name: str) -> bool:
        if name == "time" or "=" in name or f"BASH_FUNC_{name}%%" in os.environ:
            return False
        return exists(name)

    stages = [shlex.split(stage) for stage in re.findall(_LITERAL, command)]
    return stages if all(words and is_program(words[0]) for words in stages) else []


class ShellMemory:
    def __init__(self, execute: Callable[[Launch], Outcome]) -> None:
        self._execute = execute
        self._idle: dict[str, int] = {}

    def taken_out(
        self, records: list[Record], cell: Cell, trial: Trial, launch: Launch
    ) -> list[Record]:
        added = cell.experiment == "measure" and cell.command[0][:-1] == _ADDED_SHELL
        if not added or len(records) != 1 or _PEAK not in (metrics := records[0].metrics):
            return records
        if metrics[_PEAK] > _SHELL_GROWTH * self._idle_peak(cell, launch):
            return records
        metrics = {name: value for name, value in metrics.items() if name != _PEAK}
        if trial.round < _ROUNDS_RUN_AGAIN and (bare := _without_shell(launch)):
            metrics |= {_PEAK: peak} if (peak := self._peak(bare)) else {}
        return [replace(records[0], metrics=metrics)]

    def _idle_peak(self, cell: Cell, launch: Launch) -> int:
        """Measures the peak of the same pipeline with an empty script, its reader included."""
        if cell.id not in self._idle:
            shell, *readers = launch.stages
            stages = [replace(shell, argv=[*shell.argv[:-1], ":"]), *readers]
            idle = Launch(stages, launch.env, launch.cwd, launch.timeout_s, ignore_failure=True)
            self._idle[cell.id] = self._peak(replace(idle, reports=launch.reports))
        return self._idle[cell.id]

    def _peak(self, launch: Launch) -> int:
        try:
            return self._execute(launch).peak_rss_bytes
        except NoResult:  # the timed run did well, and stands
            return 0


def _without_shell(launch: Launch) -> Launch | None:
    def found(name: str) -> str:
        return which(name, launch.env["PATH"], launch.cwd) or ""

    shell, *readers = launch.stages
    pipeline = plain_pipeline(shell.argv[-1].partition(ADDED_LINE)[0], lambda n: bool(found(n)))
    stages = [
        replace(shell, name=os.path.basename(name), argv=[found(name), *arguments])
        for name, *arguments in pipeline
    ]
    return replace(launch, stages=stages + readers) if stages else None
