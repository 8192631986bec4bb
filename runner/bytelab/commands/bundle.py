"""`bytelab bundle`."""

from pathlib import Path

import click


@click.command("bundle")
@click.argument("path", metavar="RUN", type=click.Path(path_type=Path))
@click.option(
    "--out",
    type=click.Path(path_type=Path),
    metavar="FILE",
    help="The file to create. Default: the run's name and .tar.gz, in the current folder.",
)
@click.option(
    "--files",
    is_flag=True,
    help="Add your programs, their libraries and inputs, and the kernel images.",
)
@click.option(
    "--closure", is_flag=True, help="Add the lab's Nix closure, for a reviewer with no network."
)
def command(path: Path, out: Path | None, files: bool, closure: bool) -> None:
    """Put a run into one file for a reviewer.

    With it go its report, flake.lock, the revision and any uncommitted change to tracked files,
    the kernel configs, checksums, and the command that reproduces it. Files that look private
    never go in.
    """
    from bytelab.bundles.pack import write_bundle
    from bytelab.bundles.reading import open_run_or_bundle

    with open_run_or_bundle(path) as opened:
        out = out or Path(f"{opened.run.name}.tar.gz")
        account = write_bundle(opened.run, out, closure, opened.bundle, path, files)
        print(f"{account}\nBundle: {out}")
