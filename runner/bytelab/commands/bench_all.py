"""`bytelab bench-all`."""

from typing import Any

import click

from bytelab.commands import _options


@click.command("bench-all")
@click.option("--quick", is_flag=True, help="The main experiments, in about a minute.")
@click.option("--full", is_flag=True, help="Every experiment, in at least 20 rounds.")
@click.option(
    "--only",
    multiple=True,
    metavar="EXPERIMENT",
    help="Only these experiments, families or patterns, and no search for cliffs.",
)
@_options.planning
def command(quick: bool, full: bool, only: tuple[str, ...], **options: Any) -> int:
    """Measure this machine and render a report."""
    from bytelab.commands._publish import show_run
    from bytelab.commands._request import Request
    from bytelab.experiments import catalogue, narrow
    from bytelab.install import lab
    from bytelab_analysis.model import NATIVE, Tier

    if quick and full:
        raise click.UsageError("Give --quick or --full, not both.")
    tier: Tier = "quick" if quick else "full" if full else "default"
    request = Request(**options, files=only)
    definitions = narrow.within_tier(catalogue.resolve(only or ["*"]), tier)
    if not definitions:
        raise click.UsageError(f"--only leaves nothing in the {tier} tier; see `bytelab list`.")
    plan = request.plan(definitions, tier, "bench-all")
    plan.headlines_only = not only
    plan.cliffs = NATIVE in plan.targets and not only
    if not request.dry_run:
        lab.bin_dir(full=full)  # an installed copy builds its workloads here
    run = request.carry_out(plan, label=tier)
    return show_run(run) if run else 0
