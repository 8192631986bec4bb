"""Finds the environment's secrets in a text: whole, or what is left of one that was cut."""

import functools
import os
import re
from collections.abc import Iterator
from typing import NamedTuple

from bytelab.privacy.spellings import secret_spellings, variable_of

_END = 8  # characters of a secret's beginning or end that count as a piece of it
_MIDDLE = 12  # and of any other stretch of it
_SIEVE = 4  # every piece covers one of the text's consecutive blocks of this length
_BLOCKS = re.compile(f".{{{_SIEVE}}}", re.DOTALL)
_ORDINARY = re.compile(r"[\W_]*[A-Za-z]?[a-z]{,15}[\W_]*|[\W\d]{,15}")


class Span(NamedTuple):
    start: int
    end: int
    label: str


class Finder:
    def __init__(self, environment: dict[str, str]) -> None:
        self._labels = secret_spellings(environment)
        self._longest_first = sorted(self._labels, key=len, reverse=True)
        self._sieve = {block for text in self._labels for block in _windows(text, _SIEVE)}
        self._short = [text for text in self._labels if len(text) < _END]
        self._pieces = {
            piece: variable_of(label)
            for text, label in self._labels.items()
            if len(text) >= _END
            for piece in (text[:_END], text[-_END:], *_windows(text, _MIDDLE))
        }

    def whole(self, text: str) -> list[Span]:
        """In order. Of two that overlap, the longer is found."""
        spans: list[Span] = []
        for secret in self._longest_first if self._may_hold(text) else []:
            for match in re.finditer(re.escape(secret), text) if secret in text else []:
                if not any(s.start < match.end() and match.start() < s.end for s in spans):
                    spans.append(Span(*match.span(), self._labels[secret]))
        return sorted(spans)

    def pieces(self, text: str) -> list[Span]:
        """In order, labelled by their variable. A piece that is only a word or a number is none."""
        spans: list[Span] = []
        for start in range(len(text) if self._may_hold(text) else 0):
            for piece in (text[start : start + _END], text[start : start + _MIDDLE]):
                if name := self._pieces.get(piece):
                    end = start + len(piece)
                    if spans and start <= spans[-1].end:
                        spans[-1] = spans[-1]._replace(end=max(end, spans[-1].end))
                    else:
                        spans.append(Span(start, end, name))
        spans = [self._widened(span, text) for span in spans]
        return [span for span in spans if not _ORDINARY.fullmatch(text[span.start : span.end])]

    def _widened(self, span: Span, text: str) -> Span:
        """A piece that is shorter than _MIDDLE was found by _END of its characters alone."""
        start, end, name = span
        while end < len(text) and self._is_part(text[start : end + 1]):
            end += 1
        while start and self._is_part(text[start - 1 : end]):
            start -= 1
        return Span(start, end, name)

    def _is_part(self, text: str) -> bool:
        return any(text in secret for secret in self._labels)

    def _may_hold(self, text: str) -> bool:
        """A quick look, as the stacks of an import can be millions of lines."""
        if not self._labels:
            return False
        return not self._sieve.isdisjoint(_BLOCKS.findall(text)) or any(
            secret in text for secret in self._short
        )


def finder() -> Finder:
    """For the environment as it is now."""
    return _finder(tuple(os.environ.items()))


@functools.lru_cache(maxsize=1)
def _finder(environment: tuple[tuple[str, str], ...]) -> Finder:
    return Finder(dict(environment))


def _windows(text: str, length: int) -> Iterator[str]:
    return (text[start : start + length] for start in range(len(text) - length + 1))
