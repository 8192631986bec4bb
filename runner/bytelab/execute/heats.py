"""Divides a round's turn-taking cells into heats: those that are alive at the same time."""

from collections import defaultdict
from collections.abc import Sequence

from bytelab_analysis.model import Cell, Value

MAX_ALIVE = 16


def heats(cells: Sequence[Cell]) -> list[list[int]]:
    """The indices of one experiment's cells, heat by heat, each in the order given.

    A cell shares a heat with its control and with itself on other targets. Cells that differ only
    in their name, and then those that differ only in their last parameter, are kept together.
    """
    if len(cells) <= MAX_ALIVE:
        return [list(range(len(cells)))] if cells else []
    copies: dict[str, list[int]] = defaultdict(list)
    for index, cell in enumerate(cells):
        copies[cell.name].append(index)
    # Values rank by first appearance, so that the plan's shuffle moves the heats' edges.
    ranks: dict[tuple[str, Value], int] = {}

    def position(indices: list[int]) -> list[int]:
        params = cells[indices[0]].params
        keys = sorted(params, key=lambda key: key == "name")
        return [ranks.setdefault((key, params[key]), len(ranks)) for key in keys]

    even_size = len(cells) / -(-len(cells) // MAX_ALIVE)
    result: list[list[int]] = [[]]
    for indices in sorted(copies.values(), key=position):
        size = len(result[-1])
        if size and (size >= even_size or size + len(indices) > MAX_ALIVE):
            result.append([])
        result[-1] += indices
    return [sorted(heat) for heat in result]
