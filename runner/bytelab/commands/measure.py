"""`bytelab measure`."""

from pathlib import Path
from typing import Any

import click

from bytelab.commands import _options
from bytelab.host.placement import PLACEMENTS
from bytelab_analysis.units import size_or_none


def _size(ctx: click.Context, param: click.Parameter, text: str | None) -> int:
    size = 0 if text is None else size_or_none(text)
    if size is None or size >> 62 or (text and not size):
        raise click.BadParameter(f"'{text}' is not a size such as 4096, 256K or 1G")
    return size


@click.command("measure")
@click.argument("commands", nargs=-1, required=True, metavar="'COMMAND'...")
@_options.rounds
@click.option(
    "--into",
    type=click.Choice(["read", "splice", "pv"]),
    help="Measure throughput into this reader. splice and pv discard the bytes unread.",
)
@click.option(
    "--bytes",
    metavar="SIZE",
    callback=_size,
    help="What one run moves, to show a throughput. With --into, where the reader stops.",
)
@click.option("--profile", is_flag=True, help="Add flamegraphs, and their difference.")
@click.option(
    "--placement",
    type=click.Choice(PLACEMENTS),
    help="Default: auto, a CPU a stage, or free where a shell is needed. Threads need free.",
)
@click.option(
    "--timeout",
    "timeout_s",
    type=click.FloatRange(0, 86_400, min_open=True),
    default=60,
    show_default=True,
    metavar="SECONDS",
    help="The limit on one run of a command.",
)
@_options.cpus
@_options.seed
@_options.out
def command(
    commands: tuple[str, ...],
    rounds: int | None,
    cpus: list[int],
    seed: int | None,
    out: Path | None,
    **options: Any,
) -> int:
    """Compare commands or pipelines. The first is the baseline.

    They run interleaved and pinned, after a warm-up, with stdin and stdout on /dev/null. Short
    commands get up to 100 rounds, and long ones 10.
    """
    from bytelab.measure.cells import Settings
    from bytelab.measure.comparison import run_comparison
    from bytelab.publish import show_run

    run = run_comparison(commands, Settings(**options), rounds, cpus, seed, out)
    show_run(run)
    # A command that was asked for and could not be measured is a failure here, even if skipped.
    return int(any(sample.status != "ok" for sample in run.samples))
