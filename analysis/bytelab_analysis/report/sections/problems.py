"""What was skipped or went wrong: one row a reason, however many cells it struck."""

from collections import defaultdict
from collections.abc import Sequence

from bytelab_analysis.document.blocks import (
    Entry,
    Section,
    Table,
    experiment_anchor,
    without_empty_columns,
)
from bytelab_analysis.report.subjects import Subject, all_columns
from bytelab_analysis.rundir import Run
from bytelab_analysis.wording.words import by_reason, listed


def problems_section(subjects: Sequence[Subject]) -> Section:
    rows = []
    for column in all_columns(subjects):
        struck: dict[tuple[str, str], dict[tuple[str, str], None]] = defaultdict(dict)
        for sample in column.subject.run.samples:
            if sample.status != "ok" and sample.target == column.target:
                struck[sample.status, sample.reason][sample.experiment, sample.cell] = None
        for (status, reason), cells in struck.items():
            experiments = sorted({experiment for experiment, _ in cells})
            links = tuple((name, experiment_anchor(name)) for name in experiments)
            names = listed(sorted({cell for _, cell in cells}), most=4)
            rows.append([Entry(reason, tag=status), Entry(names, links=links), Entry(column.label)])
    rows.sort(key=lambda row: (row[0].tag == "skipped", row[0].text))
    table = without_empty_columns(Table(["why", "cells", "on"], rows, prose=True))
    return Section("problems", "Skips and failures", [table] if rows else [])


def problem_lines(run: Run) -> list[str]:
    """A line for each reason, failures before skips."""
    troubled = [sample for sample in run.samples if sample.status != "ok"]
    troubled.sort(key=lambda sample: (sample.status == "skipped", sample.reason))
    return by_reason((s.status, f"{s.experiment} {s.cell}", s.reason) for s in troubled)
