"""Divides a round's turn-taking cells into batches: those that are alive at the same time."""

from collections import defaultdict
from collections.abc import Sequence

from bytelab_analysis.model import Cell, Value

MAX_ALIVE = 16


def batches(cells: Sequence[Cell]) -> list[list[int]]:
    """Divides one experiment's cells into batches, and returns each batch's indices in order.

    A cell shares a batch with its control and with itself on other targets. Cells that differ only
    in their name, and then those that differ only in their last parameter, are kept together.
    """
    if len(cells) <= MAX_ALIVE:
        return [list(range(len(cells)))] if cells else []
    copies: dict[str, list[int]] = defaultdict(list)
    for index, cell in enumerate(cells):
        copies[cell.name].append(index)
    # Values rank by first appearance, so that the plan's shuffle moves the batches' edges.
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
    return [sorted(batch) for batch in result]
