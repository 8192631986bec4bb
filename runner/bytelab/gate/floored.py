"""Takes out of a gate's outcomes the ratios against an amount too small to measure."""

from collections.abc import Sequence
from dataclasses import replace

from bytelab_analysis.figures import format_result
from bytelab_analysis.floors import why_no_ratio
from bytelab_analysis.revisions.gate import CellOutcome
from bytelab_analysis.summary import Summary


def without_floored_ratios(cells: Sequence[CellOutcome], summary: Summary) -> list[CellOutcome]:
    """Each keeps its outcome, and gives the two amounts as its reason."""
    floored = {
        (c.candidate.experiment, c.candidate.name): c
        for c in summary.comparisons
        if why_no_ratio(c)
    }

    def shown(cell: CellOutcome) -> CellOutcome:
        if not (cell.ratio and (found := floored.get((cell.experiment, cell.cell)))):
            return cell
        base, head = (format_result(r, found.metric)[0] for r in (found.baseline, found.candidate))
        amounts = f"{found.metric.label} went from {base} to {head}"
        return replace(cell, ratio=None, reason="; ".join(filter(None, [amounts, cell.reason])))

    return [shown(cell) for cell in cells]
