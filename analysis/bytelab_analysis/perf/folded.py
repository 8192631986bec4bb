"""Folded stacks: one line a stack, its frames from the root joined by ";", then a weight."""

import re
from array import array
from collections.abc import Collection, Iterator
from decimal import Decimal

from bytelab_analysis.files.text import printable

MAX_STACKS = 1_000_000
MAX_FRAMES = 20_000_000  # in all distinct stacks together
MAX_NAMES = 250_000
MAX_NAME_TEXT = 32 << 20

_LINE = re.compile(r"(.*\S)\s+((?:\d{1,20}(?:\.\d{0,30})?|\.\d{1,30})(?:[eE][-+]?\d{1,2})?)")
_DIGITS_KEPT = 9  # of the heaviest stack, when weights have more decimals than mean anything

Weight = int | Decimal


def parse_folded_line(line: str) -> tuple[list[str], Weight] | None:
    """Raises ValueError. None for a blank line or a comment."""
    line = line.strip()
    if not line or line.startswith("# ") or line == "#":
        return None
    if not (match := _LINE.fullmatch(line)):
        raise ValueError("a stack and a weight were expected, as in `main;work 12`")
    weight = int(match[2]) if match[2].isdecimal() else Decimal(match[2])
    if weight >= 10**20:
        raise ValueError("a weight has more than 20 digits")
    return match[1].split(";"), weight


def whole_scale(weights: Collection[Weight]) -> int:
    """The power of ten that makes weights whole numbers, so that rounding changes no share."""
    fractions = [w.normalize() for w in weights if isinstance(w, Decimal) and w != int(w)]
    if not fractions:
        return 1
    exact = max(-int(weight.as_tuple().exponent) for weight in fractions)
    enough = _DIGITS_KEPT - 1 - Decimal(max(weights)).adjusted()
    return int(10 ** max(min(exact, enough), 0))


def clean_frame(name: str) -> str:
    """Without what would break a folded line, an SVG or a terminal."""
    if not name.isprintable():
        name = printable(name)
    return name.replace(";", ":").strip() or "[unknown]"


class Folder:
    """Adds up stacks in bounded memory: each name is kept once, and a stack as its numbers."""

    def __init__(self) -> None:
        self._numbers: dict[str, int] = {}
        self._weights: dict[bytes, Weight] = {}
        self._frames = self._name_text = 0

    def add(self, frames: list[str], weight: Weight) -> None:
        """Raises ValueError beyond the limits."""
        try:
            key = array("I", map(self._numbers.__getitem__, frames)).tobytes()
        except KeyError:
            key = array("I", map(self._number, frames)).tobytes()
        if key not in self._weights:
            self._frames += len(frames)
            if len(self._weights) == MAX_STACKS or self._frames > MAX_FRAMES:
                raise ValueError(
                    f"over the limit of {MAX_STACKS:,} different stacks or {MAX_FRAMES:,} frames "
                    "in them; keep a part, as with `perf script --time` or `--max-stack`"
                )
        self._weights[key] = self._weights.get(key, 0) + weight

    def _number(self, name: str) -> int:
        if name not in self._numbers:
            self._name_text += len(name)
            if len(self._numbers) == MAX_NAMES or self._name_text > MAX_NAME_TEXT:
                raise ValueError(
                    f"over the limit of {MAX_NAMES:,} different functions or "
                    f"{MAX_NAME_TEXT >> 20} MiB of names; keep a part with `perf script --comms`"
                )
        return self._numbers.setdefault(name, len(self._numbers))

    def scale(self) -> int:
        """What lines() multiplies the weights by: 1, unless their sums have fractions."""
        return whole_scale(self._weights.values())

    def lines(self) -> Iterator[str]:
        """In the order in which the stacks first came."""
        names, scale = list(self._numbers), self.scale()
        for key, weight in self._weights.items():
            if whole := round(weight * scale):
                yield f"{';'.join(names[number] for number in array('I', key))} {whole}"
