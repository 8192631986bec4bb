"""`bytelab compare`."""

from pathlib import Path

import click

from bytelab.commands import _options
from bytelab_analysis.errors import InputError
from bytelab_analysis.stats import MARGIN


@click.command("compare")
@click.argument("baseline", type=click.Path(path_type=Path))
@click.argument("candidate", type=click.Path(path_type=Path))
@click.option(
    "--fail-on-regression",
    is_flag=True,
    help="Exit 1 if a cell is slower in CANDIDATE, or fails only there; 3 if one seems slower or "
    "has a doubt.",
)
@_options.margin
def command(baseline: Path, candidate: Path, fail_on_regression: bool, margin: float | None) -> int:
    """Compare two runs or bundles cell by cell, after listing how their environments differ.

    Either may be a file that `import` reads, such as the output of `go test -bench`.
    """
    from dataclasses import replace

    from bytelab.bundles.foreign import open_run_or_file
    from bytelab.terminal.console import show
    from bytelab.terminal.regressions import print_regressions
    from bytelab.terminal.uncounted import print_uncounted
    from bytelab_analysis.compare import compare_runs
    from bytelab_analysis.report.two_runs import two_runs
    from bytelab_analysis.summary import Summary

    margin = MARGIN if margin is None else margin
    with open_run_or_file(baseline) as old, open_run_or_file(candidate) as new:
        comparison = compare_runs(old, new, margin)
    if not comparison.changes and not comparison.broken:
        raise InputError(
            f"{baseline} and {candidate} measured no cell in common; "
            "run the same experiments, on the same targets, in both"
        )
    old, new = replace(old, path=baseline), replace(new, path=candidate)
    show(two_runs(comparison, old, new, margin))
    if not fail_on_regression:
        return 0
    summary = Summary(new)
    status = print_regressions(comparison.changes, summary.results)
    if uncounted := print_uncounted(summary, [*Summary(old).results, *summary.results]):
        return 1 if comparison.regressed else uncounted
    doubted = any(change.doubts for change in comparison.changes)
    if not (doubted or comparison.regressed or comparison.judged):
        notes = "; ".join(dict.fromkeys(change.note for change in comparison.changes))
        raise InputError(f"--fail-on-regression could judge no cell: {notes}")
    return 1 if comparison.regressed else status
