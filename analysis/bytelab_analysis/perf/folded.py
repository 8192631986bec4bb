"""Folded stacks: one line a stack, its frames from the root joined by ";", then a weight."""

import re
from array import array
from collections.abc import Iterator

from bytelab_analysis.text import printable

MAX_STACKS = 1_000_000
MAX_FRAMES = 20_000_000  # in all distinct stacks together
MAX_NAMES = 250_000
MAX_NAME_TEXT = 32 << 20

_LINE = re.compile(r"(.*\S)\s+(\d{1,20}(?:\.\d{1,20})?)")


def parse_folded_line(line: str) -> tuple[list[str], int] | None:
    """Raises ValueError. None for a blank line or a comment. Fractional weights are rounded."""
    line = line.strip()
    if not line or line.startswith("# ") or line == "#":
        return None
    if not (match := _LINE.fullmatch(line)):
        raise ValueError("a stack and a weight were expected, as in `main;work 12`")
    weight = round(float(match[2])) if "." in match[2] else int(match[2])
    return match[1].split(";"), weight


def clean_frame(name: str) -> str:
    """Without what would break a folded line, an SVG or a terminal."""
    if not name.isprintable():
        name = printable(name)
    return name.replace(";", ":").strip() or "[unknown]"


class Folder:
    """Adds up stacks in bounded memory: each name is kept once, and a stack as its numbers."""

    def __init__(self) -> None:
        self._numbers: dict[str, int] = {}
        self._weights: dict[bytes, int] = {}
        self._frames = self._name_text = 0

    def add(self, frames: list[str], weight: int) -> None:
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

    def lines(self) -> Iterator[str]:
        """In the order in which the stacks first came."""
        names = list(self._numbers)
        for key, weight in self._weights.items():
            if weight:
                yield f"{';'.join(names[number] for number in array('I', key))} {weight}"
