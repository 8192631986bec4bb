"""Options that `gate` and `bisect` share."""

import click


def _metric(ctx: click.Context, param: click.Parameter, name: str | None) -> str:
    from bytelab_analysis.results.metrics import metric_named

    return metric_named(name).name if name else ""


build = click.option(
    "--build",
    metavar="CMD",
    help="Builds a revision, at the top of its own tree. Default: make the lab's own workloads.",
)
where = click.option("--where", multiple=True, metavar="KEY=VALUE", help="Keep only these cells.")
metric = click.option(
    "--metric",
    metavar="NAME",
    callback=_metric,
    help="Judge by this metric, such as peak_rss_bytes. Default: each experiment's own.",
)
