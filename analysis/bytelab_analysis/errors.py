"""Mistakes that are the user's to correct. The CLI prints them without a traceback."""

import contextlib
import difflib
import errno
from collections.abc import Iterable, Iterator
from pathlib import Path

_NO_ROOM = (errno.ENOSPC, errno.EDQUOT, errno.EFBIG)


class InputError(Exception):
    """Bad usage or input (exit 2). The message names the culprit and the remedy."""


def cannot_create(out: Path, error: OSError) -> Exception:
    """A full disk is no mistake in the usage, and keeps its own exit status."""
    if error.errno in _NO_ROOM:
        return OSError(error.errno, error.strerror, str(out))
    return InputError(f"cannot create {out}: {error.strerror}; choose another --out")


@contextlib.contextmanager
def writing(path: Path) -> Iterator[None]:
    """Names `path` if the disk fills up, since a failed write() does not say which file it was."""
    try:
        yield
    except OSError as error:
        if error.errno not in _NO_ROOM:
            raise
        raise OSError(error.errno, error.strerror, str(path)) from None


def suggest(word: str, valid: Iterable[str]) -> str:
    """The end of a message about a misspelt `word`: the nearest valid one, or all of them."""
    choices = sorted(valid)
    if nearest := difflib.get_close_matches(word, choices, n=1, cutoff=0.5):
        return f"did you mean '{nearest[0]}'?"
    return f"the choices are {', '.join(choices)}" if choices else "there are none"
