"""`bytelab kernel`: list the kernel variants, and build one for `--kernel`."""

from pathlib import Path

import click


@click.group()
def command() -> None:
    """List and build the kernels that --kernel boots."""


@command.command("list")
def list_kernels() -> None:
    """Show each variant, whether it is built, and whether this host runs it."""
    from bytelab.kernels.catalogue import list_kernels
    from bytelab.kernels.matching import matching_variants

    rows = [("KERNEL", "LINUX", "STATE", "")]
    rows += [(k.name, k.version, k.state, k.description) for k in list_kernels()]
    widths = [max(len(row[column]) for row in rows) for column in range(4)]
    for row in rows:
        click.echo("  ".join(map(str.ljust, row, widths)).rstrip())
    click.echo(f"\nThis host's kernel matches {', '.join(matching_variants()) or 'no variant'}.")


@command.command()
@click.argument("name")
@click.option(
    "--source",
    metavar="TARBALL|TREE",
    type=click.Path(exists=True, path_type=Path),
    help="Build from this source. The kernel is then called NAME@TAG; "
    "unless NAME has a tag already, the tag is the source's file name.",
)
def build(name: str, source: Path | None) -> None:
    """Build variant NAME, unless it is cached, and print the name to give to --kernel."""
    from bytelab.kernels.build import build_kernel

    kernel = build_kernel(name, source, lambda news: click.echo(news, err=True))
    click.echo(f"{kernel.name} is in {kernel.folder}", err=True)
    click.echo(kernel.name)
