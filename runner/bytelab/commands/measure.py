"""`bytelab measure`."""

from collections.abc import Callable
from typing import Any

import click

from bytelab.commands import _options
from bytelab.commands._options import F
from bytelab.host.placement import PLACEMENTS
from bytelab_analysis.units import size_or_none


def _size(ctx: click.Context, param: click.Parameter, text: str | None) -> int:
    size = 0 if text is None else size_or_none(text)
    if size is None or size >> 62 or (text and not size):
        raise click.BadParameter(f"'{text}' is not a size such as 4096, 256K or 1G")
    return size


def _untimed(short: str, name: str, when: str) -> Callable[[F], F]:
    words = f"{when} Untimed; give it once, or once for each command."
    return click.option(short, name, multiple=True, metavar="CMD", help=words)


@click.command("measure")
@click.argument("commands", nargs=-1, required=True, metavar="'COMMAND'...")
@_options.margin
@_options.budget
@_options.rounds
@click.option("-r", "--runs", type=click.IntRange(1, 10_000), metavar="N", help="Same as --rounds.")
@click.option(
    "-w",
    "--warmup",
    type=click.IntRange(0, 100_000),
    default=1,
    show_default=True,
    metavar="N",
    help="Untimed runs of each command, before its first timed one.",
)
@_untimed("-s", "--setup", "Run before a command's first run.")
@_untimed("-p", "--prepare", "Run before every run.")
@_untimed("-c", "--cleanup", "Run after a command's last run.")
@click.option(
    "--cold", multiple=True, metavar="FILE", help="Evict it from the page cache before every run."
)
@click.option("--input", "stdin", metavar="FILE", help="The commands' stdin. Default: /dev/null.")
@click.option(
    "--output",
    "stdout",
    type=click.Choice(["null", "pipe"]),
    default="null",
    help="Where stdout is thrown away. Some programs do less when it is /dev/null, the default.",
)
@click.option(
    "-n", "--command-name", "names", multiple=True, metavar="NAME", help="Name the next command."
)
@click.option(
    "-L",
    "--parameter-list",
    "lists",
    nargs=2,
    multiple=True,
    metavar="KEY A,B,C",
    help="Put each value in place of {KEY}. Repeat it for every combination.",
)
@click.option(
    "-P",
    "--parameter-scan",
    "scan",
    nargs=3,
    metavar="KEY MIN MAX",
    help="Put each number in place of {KEY}, and draw a chart.",
)
@click.option("-D", "--parameter-step-size", "step", metavar="STEP", help="For -P. Default: 1.")
@click.option("-i", "--ignore-failure", is_flag=True, help="Time a run whatever its exit status.")
@click.option(
    "-S", "--shell", metavar="SHELL", help="A shell, or none. Default: bash, where one is needed."
)
@click.option("-N", "no_shell", is_flag=True, help="Same as --shell none.")
@click.option("--json", "as_json", is_flag=True, help="Print the JSON export alone on stdout.")
@_options.fail_on_regression
@click.option(
    "--metric",
    metavar="NAME",
    help="Judge by this metric in place of time, such as instructions, cycles or peak_rss_bytes.",
)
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
@click.option(
    "--score",
    metavar="FORMAT",
    help="Compare the figures that the commands print, benchmark by benchmark: go, criterion, "
    "google-benchmark, pytest-benchmark, pyperf, stress-ng, will-it-scale, perf-bench, sysbench, "
    "fio, or a pattern with the figure in a group.",
)
@click.option("--unit", metavar="UNIT", help="Of a pattern's figure: ms, MB/s, ops, points...")
@click.option(
    "--better",
    type=click.Choice(["higher", "lower"]),
    help="For a pattern's figure that is no time or rate.",
)
@click.option("--profile", is_flag=True, help="Add flamegraphs, and their difference.")
@click.option(
    "--placement",
    type=click.Choice(PLACEMENTS),
    help="Default: free, on any allowed CPU. auto pins each stage to a CPU of its own.",
)
@click.option(
    "--timeout",
    "timeout_s",
    type=click.FloatRange(0, 86_400, min_open=True),
    metavar="SECONDS",
    help="The limit on one run of a command. Default: 60, or 1800 with --score.",
)
@_options.environment
@_options.cpus
@_options.seed
@_options.out
def command(
    commands: tuple[str, ...],
    as_json: bool,
    fail_on_regression: bool,
    metric: str | None,
    **options: Any,
) -> int:
    """Compare commands or pipelines. The first is the baseline.

    They take turns, after a warm-up, until every verdict is known or the budget is spent. The
    budget is 20 s. Slow commands still get the rounds that an interval needs, and the lab says
    beforehand how long that takes. Options that hyperfine has too are spelt as it spells them.
    """
    from bytelab.commands._measuring import compare_commands
    from bytelab.commands._request import Request
    from bytelab.measure.cells import MeasureSettings
    from bytelab.measure.parameters import axes
    from bytelab.measure.shells import NO_SHELL

    take = options.pop
    runs = take("runs")
    request = Request(
        rounds=take("rounds") or runs,
        cpus=take("cpus"),
        seed=take("seed"),
        no_profile=not options["profile"],
        kernels=(),
        accel="auto",
        out=take("out"),
        dry_run=False,
        margin=take("margin"),
        budget=take("budget"),
        environments=take("environments"),
    )
    if take("no_shell"):
        options["shell"] = NO_SHELL
    for key, default in (("shell", "default"), ("stdin", "null")):  # hyperfine's words for them
        if options[key] == default:
            options[key] = None
    parameters = axes(take("lists"), take("scan"), take("step"))
    settings = MeasureSettings(**options, axes=parameters)
    return compare_commands(commands, settings, request, as_json, fail_on_regression, metric)
