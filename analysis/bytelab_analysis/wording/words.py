"""Small pieces of English that every presentation needs."""

import re
from collections import defaultdict
from collections.abc import Iterable, Sequence

_NOT_XML = re.compile("[\x00-\x08\x0b-\x1f\x7f-\x9f\ud800-\udfff\ufffe\uffff]")


def legal(text: str) -> str:
    """The text without the characters that XML forbids even when escaped."""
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


def and_more(names: Sequence[str]) -> str:
    """`a`, or `a and 7 more`."""
    return f"{names[0]} and {len(names) - 1:,} more" if names[1:] else names[0]


def by_reason(problems: Iterable[tuple[str, str, str]]) -> list[str]:
    """Gives each status and reason one line, however many cells it struck.

    A problem is a status, a cell's name and a reason.
    """
    struck: dict[tuple[str, str], dict[str, None]] = defaultdict(dict)
    for status, cell, reason in problems:
        struck[status, reason][cell] = None
    return [f"{status}: {and_more([*cells])}: {why}" for (status, why), cells in struck.items()]
