"""The one way in for users' text files, however their editor saved them."""

import io
import json
from pathlib import Path
from typing import TextIO

from bytelab_analysis.errors import InputError
from bytelab_analysis.units import format_size


def printable(text: str) -> str:
    """The text without control characters, through which it could drive a terminal."""
    return "".join(c if c.isprintable() else " " for c in text)


def open_text(path: Path, errors: str = "strict") -> TextIO:
    """A stream of UTF-8 or UTF-16 with no BOM and with "\\n" for every kind of line end."""
    try:
        raw = path.open("rb")
    except OSError as error:
        raise InputError(f"{path}: {error.strerror}") from error
    return io.TextIOWrapper(raw, json.detect_encoding(raw.peek(4)), errors=errors)


def read_text(path: Path, limit: int) -> str:
    """The whole of a file of at most `limit` characters."""
    with open_text(path) as stream:
        try:
            text = stream.read(limit + 1)
        except UnicodeError as error:
            raise InputError(f"{path}: not UTF-8 or UTF-16 text; save it as UTF-8") from error
    if len(text) > limit:
        raise InputError(f"{path}: larger than the limit of {format_size(limit)}")
    return text
