"""Small pieces of English that every part of a report needs."""

import re
from collections.abc import Sequence

_NOT_XML = re.compile("[\x00-\x08\x0b-\x1f\x7f-\x9f\ud800-\udfff\ufffe\uffff]")


def legal(text: str) -> str:
    """Without the characters that XML forbids even when escaped."""
    return _NOT_XML.sub("\ufffd", text)


def prefixed(label: str, text: str) -> str:
    return f"{label}: {text}" if label else text


def sentence(text: str) -> str:
    return f"{text[:1].upper()}{text[1:]}."


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def listed(words: Sequence[str], most: int = 6) -> str:
    """`a, b and c`, or `a, b and 7 more`."""
    shown = [*words[: most - 1], f"{len(words) - most + 1:,} more"] if len(words) > most else words
    return " and ".join(filter(None, [", ".join(shown[:-1]), *shown[-1:]]))
