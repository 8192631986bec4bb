"""`bytelab kernel`: list the kernel variants, build one for `--kernel`, or a run's again."""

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
    if any("@" in row[0] for row in rows):
        click.echo("\nA tag also works with each variant that differs only at boot.")
    click.echo(f"\nThis host's kernel matches {', '.join(matching_variants()) or 'no variant'}.")


@command.command()
@click.argument("name")
@click.option(
    "--source",
    metavar="TARBALL|TREE",
    type=click.Path(exists=True, path_type=Path),
    help="Build from this source.",
)
@click.option(
    "--config",
    type=click.Path(exists=True, dir_okay=False, path_type=Path),
    help="Use this .config in place of the lab's. With --image, the one it was built with.",
)
@click.option(
    "--image",
    metavar="BZIMAGE",
    type=click.Path(exists=True, dir_okay=False, path_type=Path),
    help="Take this ready kernel, and build nothing.",
)
def build(name: str, source: Path | None, config: Path | None, image: Path | None) -> None:
    """Build variant NAME, unless it is cached, and print the name to give to --kernel.

    With any of the options the kernel is called NAME@TAG. Unless NAME has a tag already, the tag is
    the name of the file given.
    """
    from bytelab.kernels.build import add_image, build_kernel

    def say(news: str) -> None:
        click.echo(news, err=True)

    if image and source:
        raise click.UsageError("--image is built already; leave out --source")
    kernel = (
        add_image(name, image, say, config) if image else build_kernel(name, source, say, config)
    )
    say(f"{kernel.name} is in {kernel.folder}")
    click.echo(kernel.name)


@command.command()
@click.argument("path", metavar="BUNDLE|RUN", type=click.Path(path_type=Path))
@click.option(
    "--source",
    "sources",
    metavar="TARBALL|CLONE",
    multiple=True,
    type=click.Path(exists=True, path_type=Path),
    help="Where this machine has a kernel's base.",
)
def rebuild(path: Path, sources: tuple[Path, ...]) -> int:
    """Build a run's kernels from their recipes, and check that the images are the same.

    A diff can change the makefiles, so its build runs the sender's code: read the diffs first. The
    kernels get no name here, and `bytelab replay` finds them.
    """
    from functools import partial

    from bytelab.bundles.kernels.rebuild import rebuild_kernels
    from bytelab.bundles.reading import open_run

    with open_run(path) as run:
        return int(not rebuild_kernels(run, list(sources), partial(click.echo, err=True)))
