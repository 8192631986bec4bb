"""The order of a gate's trials: the two builds of a cell always run back to back."""

import random
from collections.abc import Iterator, Sequence

from bytelab_analysis.model import Trial, digest

BASE, HEAD = SIDES = ("base", "head")


def pairs(seed: int, cells: Sequence[str], rounds: range, screen: bool = False) -> Iterator[Trial]:
    """Each side goes first in every other round, so that warming up favours neither."""
    for number in rounds:
        for cell in random.Random(digest(seed, number, screen)).sample(cells, len(cells)):
            head_first = (number + int(digest(seed, cell), 16)) % 2
            for side in reversed(SIDES) if head_first else SIDES:
                yield Trial(digest(seed, cell, number, side, screen), cell, number, side, screen)
