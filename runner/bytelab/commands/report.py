"""`bytelab report`."""

from pathlib import Path

import click


@click.command("report")
@click.argument("runs", metavar="RUN...", nargs=-1, required=True, type=click.Path(path_type=Path))
@click.option(
    "--out",
    metavar="DIR",
    required=True,
    type=click.Path(file_okay=False, path_type=Path),
    help="The folder for index.html, report.md and their charts.",
)
def command(runs: tuple[Path, ...], out: Path) -> None:
    """Render one run or bundle, or several side by side."""
    from bytelab.bundles.reading import open_runs
    from bytelab.execute.workspace import guarded_folder
    from bytelab.install import lab
    from bytelab_analysis.report import render_report

    with open_runs(runs) as opened:
        if any(any(run.path.glob("profiles/**/*.folded*")) for run in opened):
            lab.provide_inferno()
        render_report(opened, out, temporary=guarded_folder)
    print(out / "index.html")
