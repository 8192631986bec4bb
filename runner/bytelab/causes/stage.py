"""Adds the causes of its differences to a run."""

from collections.abc import Sequence

from bytelab.run.target import Target
from bytelab_analysis.causes.model import Cause, write_causes
from bytelab_analysis.rundir import Run
from bytelab_analysis.summary import Comparison

_MOST_DIFFERENCES = 5


def add_causes(run: Run, targets: Sequence[Target], differences: Sequence[Comparison]) -> None:
    """Writes RUN/causes.json for the first few differences that were measured on the host."""
    causes = [
        Cause(
            c.candidate.experiment,
            c.candidate.name,
            c.candidate.target,
            c.baseline.name,
            c.baseline.target,
            c.ratio.median,
        )
        for c in differences[:_MOST_DIFFERENCES]
    ]
    if causes:
        write_causes(run, causes)
