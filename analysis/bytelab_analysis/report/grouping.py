"""Keeps apart the figures that must not be read as alike."""

from collections.abc import Iterator, Sequence

from bytelab_analysis.model import Cell
from bytelab_analysis.summary import Result, Summary

GROUPS = {
    "delivered": "Delivered: the reader gets the bytes",
    "discarded": "Discarded: the bytes are never read",
    "": "Other cells",
    "reference": "For scale",
}


def group_of(result: Result) -> str:
    cell = result.planned
    return "" if cell is None else "reference" if cell.reference else cell.delivery


def grouped(results: Sequence[Result]) -> list[Result | str]:
    """The results by group, each group after its heading. Plain cells that lead need none."""
    items: list[Result | str] = []
    for group, heading in GROUPS.items():
        if members := [result for result in results if group_of(result) == group]:
            items += [heading, *members] if group or items else members
    return items


def search_winners(summary: Summary, experiment: str) -> Iterator[tuple[Result, Cell, str]]:
    """A search's winner for each kind of delivery, with its cell and words to tell it by."""
    for delivery in ("delivered", "discarded", ""):
        if (best := summary.winner(experiment, delivery)) and best.planned:
            where = f", in {best.target}" if best.environment else ""
            yield best, best.planned, f"{where}, {delivery}" if delivery else where
