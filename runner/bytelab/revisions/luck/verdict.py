"""Decides what a run over layouts makes of a slowdown between two builds."""

from collections.abc import Sequence
from dataclasses import replace

from bytelab_analysis.model import CUT_SHORT
from bytelab_analysis.results.metrics import INSTRUCTIONS
from bytelab_analysis.revisions.gate import CellOutcome
from bytelab_analysis.rundir import Run
from bytelab_analysis.summary import Comparison, Summary


def suspects_among(cells: Sequence[CellOutcome], summary: Summary) -> list[CellOutcome]:
    """Picks the cells whose median is beyond the margin, and so would stop a change.

    No layout changes memory or instructions, or makes a program so slow that runs are cut short.
    """
    edge = 1 / (1 + summary.run.plan.margin)

    def is_suspect(cell: CellOutcome) -> bool:
        found = _comparison(summary, cell)
        if not (found and cell.ratio and cell.outcome in ("slower", "unconfirmed")):
            return False
        stalls = found.stalls and found.stalls.of_candidate and found.stalls.confirmed
        is_amount = found.metric.unit == "B" or found.metric == INSTRUCTIONS
        beyond_layout = stalls or CUT_SHORT in found.candidate.facts or is_amount
        return cell.ratio.median < edge and not beyond_layout

    return list(filter(is_suspect, cells))


def over_layouts(cell: CellOutcome, summary: Summary) -> CellOutcome:
    """Returns a suspect's outcome once this run has measured it over layouts, or failed to."""
    found, gap = _comparison(summary, cell), why_one_layout(summary.run, cell.planned)
    own = (r for r in summary.select(cell.experiment) if r.planned and r.planned.id == cell.planned)
    trouble = next((result for result in own if result.status != "ok"), None)
    if trouble and (trouble.status != "skipped" or not found):
        return not_ruled_out(cell, f"once relinked, {'; '.join(trouble.reasons[:1])}")
    if not found:
        return not_ruled_out(cell, gap) if gap else cell
    if found.doubts:
        return not_ruled_out(cell, str(found.doubts[0]))
    ratio, edge = found.ratio, 1 / (1 + found.rule.margin)
    cell = replace(cell, over_layouts=ratio)
    if ratio.high and ratio.high < edge:
        deciding = cell.ratio if cell.outcome == "slower" else ratio
        confirmed = replace(cell, outcome="slower", ratio=deciding, unsafe=False, reason="")
        return not_ruled_out(confirmed, gap) if gap else confirmed
    as_built = cell.ratio.high if cell.ratio else None
    has_shrunk = ratio.low and as_built and ratio.low > as_built and ratio.median >= edge
    if has_shrunk or (ratio.low and ratio.low >= edge):
        return replace(cell, outcome="layout", unsafe=False, reason="")
    return not_ruled_out(replace(cell, reason=""), "the budget ended first")


def not_ruled_out(cell: CellOutcome, why: str) -> CellOutcome:
    reason = "; ".join(filter(None, [cell.reason, f"layout was not ruled out: {why}"]))
    return replace(cell, reason=reason)


def why_one_layout(run: Run, cell_id: str) -> str:
    """Says why some of a cell's code kept its one layout in a run; nothing if all of it moved."""
    gaps = (target.get("one_layout", {}) for target in run.manifest.get("targets", {}).values())
    return next((str(each[cell_id]) for each in gaps if cell_id in each), "")


def _comparison(summary: Summary, cell: CellOutcome) -> Comparison | None:
    key = cell.experiment, cell.cell
    found = (c for c in summary.comparisons if (c.candidate.experiment, c.candidate.name) == key)
    return next(found, None)
