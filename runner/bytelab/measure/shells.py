"""Makes pipelines of command lines. A shell would be timed too, so it is left out if it can be."""

import shlex
import subprocess
from collections.abc import Sequence

from bytelab.execute.processes.resolver import which
from bytelab.execute.timing.added_shell import ADDED_LINE, plain_pipeline
from bytelab.experiments.template import shell_pipeline
from bytelab.install import lab
from bytelab_analysis.errors import InputError
from bytelab_analysis.files.text import printable
from bytelab_analysis.model import Pipeline

NO_SHELL = "none"

# A stage that dies of SIGPIPE has not failed if something later has finished. The pattern is that
# of the last pipeline's statuses; after && it would hide that the rest never ran.
_FORGIVE_SIGPIPE = ADDED_LINE + '"${{PIPESTATUS[*]}}"; [[ $2 =~ ^{statuses}$ ]] || exit $1'


def timed(commands: Sequence[str], shell: str | None, into: bool, built: bool) -> list[Pipeline]:
    """Either every command gets a shell or none does, so that none pays for one alone.

    With `built`, a program may be one that the set-up is still to make.
    """
    if not all(command.strip() for command in commands):
        raise InputError("a command is empty; to time doing nothing, write 'true'")
    if shell == NO_SHELL:
        return [[_words(command)] for command in commands]
    if shell:
        return [[[*_words(shell), "-c", command]] for command in commands]
    path = lab.user_environment()["PATH"]

    def exists(name: str) -> bool:
        return bool(which(name, path)) or (built and "/" in name)

    pipelines = [plain_pipeline(command, exists) for command in commands]
    return pipelines if all(pipelines) else [_in_bash(command, into) for command in commands]


def untimed(command: str, shell: str | None) -> Pipeline:
    """Makes a set-up or clean-up. As in hyperfine, its status is that of its last stage."""
    if not command.strip():
        return []
    if shell and shell != NO_SHELL:
        return [[*_words(shell), "-c", command]]
    _check_syntax(command)
    return [["bash", "-c", command]]


def _words(text: str) -> list[str]:
    try:
        return shlex.split(text) or [""]
    except ValueError as error:
        raise InputError(f"'{printable(text)}' cannot be split into words: {error}") from None


def _in_bash(command: str, into: bool) -> Pipeline:
    # A line that is added would become part of a command that ends inside a word or a document.
    open_ended = not _check_syntax(command) or command.endswith("\\")
    if open_ended or "&&" in command or not (into or "|" in command):
        return shell_pipeline(command)
    # With --into, the lab's reader is the later stage, and checks for itself that it got enough.
    statuses = "((0|141) )*(0|141)" if into else "((0|141) )+0"
    return shell_pipeline(command + _FORGIVE_SIGPIPE.format(statuses=statuses))


def _check_syntax(command: str) -> bool:
    """Refuses what bash cannot parse. Returns False for a here-document without an end."""
    syntax = subprocess.run(["bash", "-nc", "--", command], capture_output=True, errors="replace")
    if syntax.returncode:
        said = syntax.stderr.strip().partition("\n")[0].removeprefix("bash: -c: ")
        raise InputError(f"'{printable(command)}' is not a shell command: {printable(said)}")
    return "here-document" not in syntax.stderr
