"""Fills `{name}` in commands. A value is always text: it never becomes syntax."""

import re
import shlex
from collections.abc import Callable, Mapping

from bytelab.experiments import shell
from bytelab.privacy import tokens
from bytelab_analysis.errors import suggest
from bytelab_analysis.model import Pipeline, Value, spell

# These placeholders are left for the executor, since they depend on the machine or on the trial.
# Until `for_plan`, they begin with a character that a user's text cannot hold.
_PENDING = "\0"
TOKENS = {name: f"{_PENDING}{{{name}}}" for name in ("scratch", "ms", "bytes", "seed")}

_FIELD = re.compile(r"\{\{(\*?\w+)\}\}|(?<!\$)\{(\*?)([A-Za-z_]\w*)\}")
_QUOTED = r"""'[^']*'|"(?:\\.|[^"\\])*"|\\."""
_SHELL_SYNTAX = re.compile(rf"{_QUOTED}|(\|\|?|[;&<>`]|\$[\w({{]|(?<!{{)\*|(?<!\S)~/)", re.DOTALL)


def _substitute(text: str, values: Mapping[str, Value], wrap: Callable[[str, bool], str]) -> str:
    def replace(match: re.Match[str]) -> str:
        escaped, star, name = match.groups()
        if escaped:
            return f"{{{escaped}}}"
        if name not in values:
            raise ValueError(
                f"unknown placeholder {{{name}}}; {suggest(name, values)} "
                f"(write {{{{{name}}}}} for the braces themselves)"
            )
        return wrap(spell(values[name]), bool(star))

    return _FIELD.sub(replace, text)


def fill(text: str, values: Mapping[str, Value]) -> str:
    return _substitute(text, values, lambda value, _: value)


def fill_pipeline(command: str, values: Mapping[str, Value]) -> Pipeline:
    """Words are split, then filled. A word that is `{*name}` becomes the value's words."""
    stages = []
    for stage in _split_stages(command.replace("\\\n", " ")):
        words: list[str] = []
        for word in shlex.split(stage):
            filled = fill(word, values)
            words += shlex.split(filled) if re.fullmatch(r"\{\*\w+\}", word) else [filled]
        if not words or not words[0]:
            raise ValueError("a stage of the pipeline is empty")
        if re.match(r"\w+=", words[0]):
            raise ValueError(f"'{words[0]}' is shell syntax; put it in `env`, or set shell = true")
        stages.append(words)
    return stages


def _split_stages(command: str) -> list[str]:
    stages, start = [], 0
    for match in _SHELL_SYNTAX.finditer(command):
        if match[1] == "|":
            stages.append(command[start : match.start()])
            start = match.end()
        elif match[1]:
            raise ValueError(f"'{match[1]}' is shell syntax; quote it, or set shell = true")
    return [*stages, command[start:]]


def shell_pipeline(script: str) -> Pipeline:
    """Makes one stage that runs a script, and fails if any stage of a pipeline within it does."""
    return [["bash", "-o", "pipefail", "-c", script]]


def fill_shell(script: str, values: Mapping[str, Value]) -> Pipeline:
    found: list[tuple[str, bool]] = []

    def hole(value: str, star: bool) -> str:
        found.append((value, star))
        return shell.HOLE

    with_holes = _substitute(script, values, hole)
    return shell_pipeline(shell.Script(TOKENS["scratch"]).fill(with_holes, found))


def for_plan(text: str) -> str:
    """Spells filled text as a cell holds it: only the placeholders become the executor's tokens."""
    return tokens.literal(text).replace(_PENDING, "@")
