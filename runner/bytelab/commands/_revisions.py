"""Options that `gate` and `bisect` share."""

from collections.abc import Mapping, Sequence
from typing import Any

import click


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

    if known := find_metric(name):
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
    help="Judge by this metric, such as peak_rss_bytes, allocs/op, or NAME:higher for one of your "
    "own. Default: each experiment's own.",
)
