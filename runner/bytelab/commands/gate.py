"""`bytelab gate`."""

from pathlib import Path

import click

from bytelab.commands import _options


@click.command("gate")
@click.argument("base", metavar="BASE")
@click.argument("head", metavar="[HEAD]", required=False)
@click.option(
    "--only",
    multiple=True,
    metavar="EXPERIMENT",
    help="These experiments, families, patterns or files. Default: those of bench-all --quick.",
)
@click.option("--where", multiple=True, metavar="KEY=VALUE", help="Keep only these cells.")
@click.option(
    "--margin",
    type=click.IntRange(0, 1000),
    default=5,
    show_default=True,
    metavar="PERCENT",
    help="How much longer the same work may take.",
)
@_options.cpus
@_options.seed
@_options.out
def command(
    base: str,
    head: str | None,
    only: tuple[str, ...],
    where: tuple[str, ...],
    margin: int,
    cpus: list[int],
    seed: int | None,
    out: Path | None,
) -> int:
    """Fail if the workloads got slower between two revisions.

    Builds BASE and HEAD (default: the work tree) of the current repository and runs them in turn.
    It exits 1 only on a slowdown beyond the margin that fresh samples confirm.
    """
    from bytelab.experiments import catalogue, narrow
    from bytelab.gate import builds
    from bytelab.gate.judge import judge
    from bytelab.gate.measure import measure, plan_gate
    from bytelab.gate.schedule import BASE, HEAD
    from bytelab.gate.verdict import print_verdict
    from bytelab.host.placement import Placer
    from bytelab.publish import default_run_path
    from bytelab_analysis.rundir import require_unused, write_json

    path = out or default_run_path("gate")
    require_unused(path)
    Placer.for_this_process(cpus)  # refuses a CPU that cannot be had
    repository = builds.current_repository()
    with builds.open_tree(repository, base) as old, builds.open_tree(repository, head) as new:
        definitions = narrow.where(catalogue.resolve(only or ["*"], new.root), where)
        plan = plan_gate(narrow.within_tier(definitions, "full" if only else "quick"), seed, cpus)
        run = measure(plan, {BASE: old, HEAD: new}, margin / 100, path)
    findings = judge(run.plan, run.samples, margin / 100)
    sides = {BASE: old.revision, HEAD: new.revision}
    write_json(path / "gate.json", sides | {"margin": margin / 100, "cells": findings})
    print(f"Base: {old.revision}\nHead: {new.revision}\nRun:  {path}\n")
    return print_verdict(findings, margin / 100)
