"""`bytelab export`."""

import sys
from pathlib import Path

import click

from bytelab_analysis.export import FORMATS, export_run


@click.command("export")
@click.argument("run", type=click.Path(path_type=Path))
@click.option(
    "--format", "format_name", type=click.Choice(FORMATS), required=True, help="What to print."
)
def command(run: Path, format_name: str) -> None:
    """Print a run in another tool's format."""
    from bytelab_analysis.rundir import load_run

    export_run(load_run(run), format_name, sys.stdout)
