"""Usage: report.py RESULTS --out DIR. What `make report` and `nix build .#report` render.

A run is left out when newer runs of the same kind of machine have finished all that it measured.
"""

import sys
from pathlib import Path

import click

from bytelab.bundles.reading import open_runs
from bytelab_analysis.errors import InputError
from bytelab_analysis.report import render_report
from bytelab_analysis.rundir import Run, runs_in


def measured(run: Run) -> set[tuple[str, ...]]:
    machine = run.manifest.get("machine") or {}
    kind = str(machine.get("cpu", {}).get("model")), str(machine.get("kernel", {}).get("release"))
    return {(*kind, sample.target, sample.accel, sample.experiment) for sample in run.samples}


def current(runs: list[Run]) -> list[Run]:
    """Returns the runs that are not superseded, the newest first."""
    runs = sorted(runs, key=lambda r: (str(r.manifest.get("started", "")), r.name), reverse=True)
    shown: list[Run] = []
    covered: set[tuple[str, ...]] = set()
    for run in runs:
        if run.samples and measured(run) <= covered:
            print(f"leaving out {run.name}: newer runs cover it", file=sys.stderr)
            continue
        shown.append(run)
        if not run.partial:
            covered |= measured(run)
    return shown


@click.command()
@click.argument("results", type=click.Path(path_type=Path))
@click.option("--out", required=True, type=click.Path(file_okay=False, path_type=Path))
def main(results: Path, out: Path) -> None:
    try:
        with open_runs(runs_in(results)) as found:
            if not (runs := current(found)):
                raise InputError("results/ holds no run; bench-all makes one")
            render_report(runs, out, [f"From results/: {', '.join(run.name for run in runs)}."])
    except InputError as error:
        raise click.UsageError(str(error)) from error
    print(out / "index.html")


if __name__ == "__main__":
    main()
