"""What a harness's reader returns, and the pieces of text that the readers have in common."""

import json
import re
from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from decimal import Decimal
from typing import Any

from bytelab_analysis.model import Scale

TIME = Scale("ns", "lower")
BYTE_RATE = Scale("B/s", "higher")
OPERATION_RATE = Scale("ops/s", "higher")

# Commas must part thousands, so that a decimal comma is never read as a number 100 times as large.
NUMBER = r"(?:\d{1,3}(?:,\d{3}){1,7}|\d{1,24})(?:\.\d{1,24})?(?:[eE][-+]?\d{1,2})?"
NS_IN: dict[str, float] = {
    "ps": 1e-3,
    **dict.fromkeys(("ns", "nsec"), 1),
    **dict.fromkeys(("us", "\N{MICRO SIGN}s", "\N{GREEK SMALL LETTER MU}s", "usec"), 1e3),
    **dict.fromkeys(("ms", "msec"), 1e6),
    **dict.fromkeys(("s", "sec", "second", "seconds"), 1e9),
    "min": 60e9,
}
TIME_UNIT = f"(?:{'|'.join(sorted(NS_IN, key=len, reverse=True))})"

_MAX_LINE = 4096  # a longer line is no result, and would only slow the patterns down
_MAX_FALSE_STARTS = 200
_OBJECT_START = re.compile(r'\{\s*"')


@dataclass(frozen=True)
class Reading:
    """One figure of one benchmark. A benchmark that was repeated has several."""

    name: str
    value: float = 0
    scale: Scale = TIME
    scope: str = ""  # its package, group or file, which tells it from another of the same name
    metrics: dict[str, float] = field(default_factory=dict)  # what was printed beside the figure
    operations: int = 0  # that the whole run did, where the harness says so
    bytes: int = 0  # that the whole run moved, likewise
    problem: str = ""  # why it has no figure


def amount(text: str, factor: float = 1) -> float:
    """A NUMBER times a factor. Decimal arithmetic keeps 2.09 µs at exactly 2090 ns."""
    return float(Decimal(text.replace(",", "")) * Decimal(str(factor)))


def printed(name: str, text: str, scale: Scale, factor: float = 1, **rest: Any) -> Reading:
    """The reading of a NUMBER as it was printed, which knows what its last digit is worth."""
    last_digit = Decimal(text.replace(",", "")).as_tuple().exponent
    step = amount(f"1e{last_digit}", factor)
    return Reading(name, amount(text, factor), replace(scale, step=step), **rest)


def stored(value: object, factor: float = 1) -> float:
    """A number from JSON times a factor. Anything else raises ValueError."""
    if type(value) not in (int, float):
        raise ValueError(f"{repr(value)[:40]} is not a number")
    return amount(repr(value), factor)


def short_lines(text: str) -> Iterator[str]:
    return (line.rstrip() for line in text.split("\n") if len(line) <= _MAX_LINE)


def json_objects(text: str, key: str) -> Iterator[dict[str, Any]]:
    """The JSON objects in the text that have this key, whatever is printed around them."""
    decoder, at, false_starts = json.JSONDecoder(), 0, 0
    last = text.rfind(f'"{key}"')
    while false_starts < _MAX_FALSE_STARTS and (start := _OBJECT_START.search(text, at)):
        if start.start() > last:
            return
        try:
            found, at = decoder.raw_decode(text, start.start())
        except (ValueError, RecursionError):
            at, false_starts = start.end(), false_starts + 1
            continue
        if key in found:
            yield found
