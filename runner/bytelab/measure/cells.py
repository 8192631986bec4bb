"""Command lines as the cells of one experiment."""

import os
import re
import shlex
import shutil
import subprocess
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from bytelab import lab
from bytelab.experiments.expand import Definition
from bytelab.experiments.template import shell_pipeline
from bytelab_analysis.errors import InputError
from bytelab_analysis.model import Cell, Delivery, Experiment, Pipeline, Timer
from bytelab_analysis.text import printable

EXPERIMENT = "measure"
MAX_COMMANDS = 100

_LITERAL = r"""(?:[\w@%+=:,./ \t-]|'[^']*'|"[^"$`\\]*")+"""  # a shell would only split this
_SHELLS = ("sh", "bash", "dash", "zsh")
# A stage that dies of SIGPIPE has not failed if something later has finished. The pattern is that
# of the last pipeline's statuses; after && it would hide that the rest never ran.
_FORGIVE_SIGPIPE = '\nset -- $? "${{PIPESTATUS[*]}}"; [[ $2 =~ ^{statuses}$ ]] || exit $1'


@dataclass(frozen=True)
class Settings:
    into: str | None = None  # the lab's reader that takes each command's stdout
    bytes: int = 0
    placement: str | None = None
    timeout_s: float = Cell.timeout_s
    profile: bool = False


def define(commands: Sequence[str], settings: Settings) -> Definition:
    """Either every command gets a shell or none does, so that none pays for one alone."""
    if len(commands) > MAX_COMMANDS:
        raise InputError(f"{len(commands):,} commands are over the limit of {MAX_COMMANDS}")
    if settings.into == "pv" and not settings.bytes:
        raise InputError("--into pv needs --bytes, the amount after which pv stops")
    pipelines = [_plain_pipeline(command) for command in commands]
    direct = all(pipelines)
    if not direct:
        pipelines = [_in_shell(command, into=bool(settings.into)) for command in commands]
    scripted = any(Path(words[0]).name in _SHELLS for p in pipelines for words in p)
    reader, timer, delivery = _reader(settings)
    cells = [
        Cell(
            experiment=EXPERIMENT,
            name=name,
            params={"name": name},
            command=pipeline + reader,
            timer=timer,
            cwd=os.getcwd(),
            placement=settings.placement or ("free" if scripted else "auto"),
            bytes=settings.bytes,
            timeout_s=settings.timeout_s,
            profile=settings.profile,
            delivery=delivery,
        )
        for name, pipeline in zip(_names(commands), pipelines, strict=True)
    ]
    experiment = Experiment(
        name=EXPERIMENT,
        family=EXPERIMENT,
        title="Commands compared" if len(commands) > 1 else "One command",
        metric="throughput" if settings.bytes or settings.into else "time",
        headline=True,
        source="the command line",
    )
    return Definition(experiment, [(cell, "default") for cell in cells])


def _names(commands: Sequence[str]) -> list[str]:
    """Each command's own text, numbered where it repeats."""
    names: list[str] = []
    copies: Counter[str] = Counter()
    for command in commands:
        name = text = printable(command).strip()
        while name in names:
            copies[text] += 1
            name = f"{text} (#{copies[text] + 1})"
        names.append(name)
    return names


def _plain_pipeline(command: str) -> Pipeline:
    """The stages, if they are nothing but programs and literal words; otherwise empty."""
    if not re.fullmatch(rf"{_LITERAL}(?:\|{_LITERAL})*", command):
        return []
    stages = [shlex.split(stage) for stage in re.findall(_LITERAL, command)]
    path = lab.search_path()
    return stages if all(words and shutil.which(words[0], path=path) for words in stages) else []


def _in_shell(command: str, into: bool) -> Pipeline:
    if not command.strip():
        raise InputError("a command is empty; to time doing nothing, write 'true'")
    syntax = subprocess.run(["bash", "-nc", command], capture_output=True, errors="replace")
    if syntax.returncode:
        said = syntax.stderr.strip().partition("\n")[0].removeprefix("bash: -c: ")
        raise InputError(f"'{printable(command)}' is not a shell command: {said}")
    if "&&" in command or not (into or "|" in command):
        return shell_pipeline(command)
    # With a reader, that is the later stage, and it checks for itself that it got enough.
    statuses = "((0|141) )*(0|141)" if into else "((0|141) )+0"
    return shell_pipeline(command + _FORGIVE_SIGPIPE.format(statuses=statuses))


def _reader(settings: Settings) -> tuple[Pipeline, Timer, Delivery]:
    if not settings.into:
        return [], "wall", ""
    if settings.into == "pv":
        return [["pv"]], "pv", "discarded"
    limit = ["--bytes", "@{bytes}"] if settings.bytes else []
    delivery: Delivery = "delivered" if settings.into == "read" else "discarded"
    return [["pipe-read", "--via", settings.into, *limit]], "self", delivery
