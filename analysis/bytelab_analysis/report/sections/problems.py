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
from bytelab_analysis.wording.environments import missing_environments
from bytelab_analysis.wording.words import by_reason, listed


def problems_section(subjects: Sequence[Subject]) -> Section:
    rows = []
    for subject in subjects:
        for name, reason in missing_environments(subject.run).items():
            where = ", ".join(filter(None, [subject.label, name]))
            rows.append([Entry(reason, tag="skipped"), Entry("every cell"), Entry(where)])
    for column in (column for column in all_columns(subjects) if not column.is_missing):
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
    """A line for each reason, failures before skips. It names the environments, unless all."""
    missing = missing_environments(run)
    names = {t: each.name for t in run.plan.targets if (each := run.plan.environment_of(t))}
    troubled = [s for s in run.samples if s.status != "ok" and names.get(s.target) not in missing]
    troubled.sort(key=lambda sample: (sample.status == "skipped", sample.reason))
    struck: dict[tuple[str, str, str], dict[str, None]] = defaultdict(dict)
    for s in troubled:
        struck[s.status, f"{s.experiment} {s.cell}", s.reason][names.get(s.target, "")] = None
    present = len(run.plan.environments) - len(missing)
    lines = by_reason(
        (status, f"{cell} (in {listed([*where])})" if len(where) < present else cell, reason)
        for (status, cell, reason), where in struck.items()
    )
    return [*lines, *(f"skipped: every cell in {name}: {why}" for name, why in missing.items())]
