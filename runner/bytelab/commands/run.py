"""`bytelab run`."""

from typing import Any

import click

from bytelab.commands import _options


@click.command("run")
@click.argument("experiments", nargs=-1, required=True, metavar="EXPERIMENT|FILE.toml...")
@click.option(
    "--where",
    multiple=True,
    metavar="KEY=VALUE",
    help="Keep only these cells. A named cell's key is `name`.",
)
@_options.planning
@_options.fail_on_regression
def command(
    experiments: tuple[str, ...], where: tuple[str, ...], fail_on_regression: bool, **options: Any
) -> int:
    """Run the lab's experiments, or your own.

    An EXPERIMENT is a name from `bytelab list`, a family such as pipe, or a pattern such as
    'pipe-*'.
    """
    from bytelab.commands._publish import show_run
    from bytelab.commands._request import Request
    from bytelab.experiments import catalogue, narrow

    request = Request(**options, files=experiments)
    definitions = narrow.where(catalogue.resolve(experiments), where)
    plan = request.plan(definitions)
    plan.fail_on_regression = fail_on_regression
    run = request.carry_out(plan, label=definitions[0].experiment.name)
    return show_run(run) if run else 0
