"""Recognises command lines that need no shell."""

import os
import re
import shlex
from collections.abc import Callable

from bytelab_analysis.model import Pipeline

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
