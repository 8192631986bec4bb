"""`bytelab compare`."""

from pathlib import Path

import click

from bytelab_analysis.errors import InputError
from bytelab_analysis.stats import MARGIN


@click.command("compare")
@click.argument("baseline", type=click.Path(path_type=Path))
@click.argument("candidate", type=click.Path(path_type=Path))
@click.option(
    "--fail-on-regression",
    is_flag=True,
    help="Exit 1 if a cell is slower in CANDIDATE, or fails only there.",
)
@click.option(
    "--margin",
    type=click.IntRange(0, 1000),
    default=round(MARGIN * 100),
    show_default=True,
    metavar="PERCENT",
    help="The smallest change that counts.",
)
def command(baseline: Path, candidate: Path, fail_on_regression: bool, margin: int) -> int:
    """Compare two runs cell by cell, after listing what differs between their environments."""
    from bytelab.terminal.comparison import print_comparison
    from bytelab_analysis.compare import compare_runs
    from bytelab_analysis.rundir import load_run

    old, new = load_run(baseline), load_run(candidate)
    comparison = compare_runs(old, new, margin / 100)
    if not comparison.changes and not comparison.broken:
        raise InputError(
            f"{baseline} and {candidate} measured no cell in common; "
            "run the same experiments, on the same targets, in both"
        )
    print_comparison(comparison, old, new, margin)
    if fail_on_regression and not comparison.regressed and not comparison.judged:
        notes = "; ".join(dict.fromkeys(change.note for change in comparison.changes))
        raise InputError(f"--fail-on-regression could judge no cell: {notes}")
    return int(fail_on_regression and comparison.regressed)
