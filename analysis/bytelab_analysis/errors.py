"""Mistakes that are the user's to correct. The CLI prints them without a traceback."""

import difflib
from collections.abc import Iterable
from pathlib import Path


class InputError(Exception):
    """Bad usage or input (exit 2). The message names the culprit and the remedy."""


def cannot_create(out: Path, error: OSError) -> InputError:
    return InputError(f"cannot create {out}: {error.strerror}; choose another --out")


def suggest(word: str, valid: Iterable[str]) -> str:
    """The end of a message about a misspelt `word`: the nearest valid one, or all of them."""
    choices = sorted(valid)
    if nearest := difflib.get_close_matches(word, choices, n=1, cutoff=0.5):
        return f"did you mean '{nearest[0]}'?"
    return f"the choices are {', '.join(choices)}" if choices else "there are none"
