"""Options that `gate` and `bisect` share."""

from collections.abc import Mapping, Sequence
from typing import Any

import click

from bytelab_analysis.modes import EMULATED, GUEST_ACCELS


class _MetricOption(click.Option):
    """A user's own metric is declared in a file that --only names, perhaps later on the line."""

    def handle_parse_result(
        self, ctx: click.Context, opts: Mapping[str, Any], args: list[str]
    ) -> tuple[Any, list[str]]:
        name, only = opts.get("metric"), opts.get("only")
        whole = ""
        if isinstance(name, str) and name and not ctx.resilient_parsing:
            whole = _metric(name, only if isinstance(only, list | tuple) else [])
        return super().handle_parse_result(ctx, {**opts, "metric": whole}, args)


def _metric(name: str, only: Sequence[str]) -> str:
    from bytelab.experiments import catalogue
    from bytelab_analysis.errors import InputError
    from bytelab_analysis.results.metrics import METRICS, find_metric, metric_named

    if (known := find_metric(name)) and not known.hardware:  # a file may declare such a name
        return known.name
    definitions = catalogue.resolve([word for word in only if catalogue.is_file(word)])
    experiments = [definition.experiment for definition in definitions]
    declared = sorted({n for each in experiments for n in (each.metric, *each.also)})
    meant = [each for each in declared if METRICS[each].key == name]
    if len(meant) > 1:
        raise InputError(f"--metric: '{name}' is declared as {' and as '.join(meant)}; name one")
    if name == "score" and not meant and any(c.score for d in definitions for c, _ in d.cells):
        return "time"  # a time or a rate, which is shown in its own terms
    return metric_named(name, declared).name


def require_one_way_to_build(build: str | None, kernel: str | None, accel: str) -> None:
    if kernel is not None and build is not None:
        raise click.UsageError("--kernel builds Linux itself; leave out --build")
    if kernel == "":
        raise click.UsageError("--kernel needs a variant's name, such as stock")
    if accel != "auto" and not kernel:
        raise click.UsageError("--accel says how a kernel runs; it needs --kernel")
    if accel == EMULATED.name:
        raise click.UsageError("emulated timings get no verdict; use --accel count")


kernel = click.option(
    "--kernel", metavar="NAME", help="The revisions are of Linux, built as this kernel variant."
)
source = click.option(
    "--source",
    type=click.Path(exists=True, file_okay=False),
    metavar="TREE",
    help="The git repository that has the revisions. Default: the current one.",
)
accel = click.option(
    "--accel",
    type=click.Choice(list(GUEST_ACCELS)),
    default="auto",
    metavar="[auto|kvm|count]",
    help="How kernels run. auto times them under KVM if that works, and else counts instructions.",
)
build = click.option(
    "--build",
    metavar="CMD",
    help="Builds a revision, at the top of its own tree. Default: make the lab's own workloads.",
)
where = click.option("--where", multiple=True, metavar="KEY=VALUE", help="Keep only these cells.")
metric = click.option(
    "--metric",
    metavar="NAME",
    cls=_MetricOption,
    help="Judge by this metric, such as instructions, peak_rss_bytes, allocs/op, or NAME:higher "
    "for one of your own. Default: each experiment's own.",
)
