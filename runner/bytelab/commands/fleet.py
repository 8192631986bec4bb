"""`bytelab fleet`."""

import contextlib
import io
import secrets
import shlex
import sys
from pathlib import Path

import click

from bytelab.commands import bench_all, run


@click.command("fleet", context_settings={"allow_interspersed_args": False})
@click.option("--node", "nodes", multiple=True, metavar="LIST", help="Each of these: 'n[1-4]'.")
@click.option(
    "--feature", "features", multiple=True, metavar="NAME", help="One node with this feature."
)
@click.option(
    "--sbatch", multiple=True, metavar="OPTION", help="For sbatch: --sbatch=--partition=perf."
)
@click.option(
    "--max-wait",
    type=click.FloatRange(0),
    default=720,
    show_default=True,
    metavar="MINUTES",
    help="Cancel jobs that have not started by then.",
)
@click.option(
    "--launcher",
    metavar="COMMAND",
    help="How a node starts bytelab. Default: this installation, at the same path.",
)
@click.option(
    "--out",
    type=click.Path(path_type=Path),
    metavar="FOLDER",
    help="A new folder that the nodes can write to. Default: one under results/.",
)
@click.argument("words", nargs=-1, metavar="[bench-all|run ARGUMENT...]")
def command(
    nodes: tuple[str, ...],
    features: tuple[str, ...],
    sbatch: tuple[str, ...],
    max_wait: float,
    launcher: str | None,
    out: Path | None,
    words: tuple[str, ...],
) -> int:
    """Measure on several nodes of a Slurm cluster, and merge the results.

    Each gets the whole run, the same seed, and its node to itself. The default run is bench-all.
    """
    from bytelab.commands._publish import default_run_path
    from bytelab.fleet.dispatch import dispatch
    from bytelab.fleet.jobs import choose_jobs
    from bytelab.fleet.merge import merge
    from bytelab_analysis.rundir import require_unused

    if not nodes and not features:
        raise click.UsageError("Choose machines with --node or --feature.")
    try:
        start = shlex.split(launcher) if launcher else [sys.executable, "-m", "bytelab"]
    except ValueError as error:
        raise click.BadParameter(str(error), param_hint="--launcher") from None
    remote = _checked(list(words) or ["bench-all"])
    fleet = out or default_run_path("fleet")
    require_unused(fleet)
    jobs = choose_jobs(nodes, features)
    (fleet / "logs").mkdir(parents=True)
    try:
        dispatch(jobs, [*start, *remote], sbatch, fleet, max_wait * 60)
    except KeyboardInterrupt:
        print(f"Finished samples are kept in {fleet / 'runs'}.", file=sys.stderr)
        raise
    return merge(jobs, fleet)


def _checked(words: list[str]) -> list[str]:
    """The nodes' command, with a seed. It is planned here first, so that no typo has to queue."""
    chosen = {"bench-all": bench_all.command, "run": run.command}.get(words[0])
    if not chosen:
        raise click.UsageError(f"A fleet runs `bench-all` or `run`, not '{words[0]}'.")
    with chosen.make_context(f"bytelab fleet ... {words[0]}", words[1:]) as context:
        given = dict(context.params)
        if given["out"] or given["dry_run"]:
            raise click.UsageError(f"Put --out before `{words[0]}`, and leave --dry-run out.")
        context.params |= {"dry_run": True, "cpus": []}  # the nodes' CPUs are not this machine's
        with contextlib.redirect_stdout(io.StringIO()):
            chosen.invoke(context)
    return words if given["seed"] is not None else [*words, f"--seed={secrets.randbits(32)}"]
