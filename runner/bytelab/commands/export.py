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
    """Print a run or a bundle in another tool's format."""
    from bytelab.bundles.reading import open_run

    with open_run(run) as opened:
        export_run(opened, format_name, sys.stdout)
