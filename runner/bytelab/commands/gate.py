"""`bytelab gate`."""

from pathlib import Path
from typing import Any

import click

from bytelab.commands import _options, _revisions
from bytelab_analysis.errors import InputError

_WHERE_COMMANDS_RUN = (
    "Commands run in each revision's own tree, in the folder of the experiment file, and files "
    "that git ignores are not there. For a program that the build makes, write ./program."
)


@click.command("gate")
@click.argument("base", metavar="BASE")
@click.argument("head", metavar="[HEAD]", required=False)
@_revisions.build
@_revisions.kernel
@_revisions.source
@click.option(
    "--only",
    multiple=True,
    metavar="FILE.toml|EXPERIMENT",
    help="What to measure. Default: with --kernel, the core suite, the pipe ladder and file reads; "
    "in the lab's repository, the cells of bench-all --quick.",
)
@_revisions.where
@_revisions.accel
@_revisions.metric
@_options.margin
@_options.budget
@_options.rounds
@_options.cpus
@_options.seed
@click.option(
    "--out",
    type=click.Path(path_type=Path),
    metavar="RUN",
    help="The run directory to create. Default: a new one under results/, or with --build, "
    "--kernel or --source in the cache.",
)
def command(
    base: str,
    head: str | None,
    build: str | None,
    kernel: str | None,
    source: str | None,
    only: tuple[str, ...],
    where: tuple[str, ...],
    out: Path | None,
    **options: Any,
) -> int:
    """Fail if a repository got slower between two revisions.

    Builds BASE and HEAD (default: the work tree), each in a tree of its own, and runs them in
    turns. It exits 1 if a cell is confirmed slower or fails on HEAD alone, 2 if a build fails, and
    3 if a cell could not be judged and is not safe to pass.

    With --kernel it judges a patch to Linux in guests, and says which cells executed the patch.
    If none did, it exits 3.
    """
    from bytelab.commands._publish import cached_run_path, default_run_path
    from bytelab.host.placement import Placer
    from bytelab.revisions.gate.running import run_gate
    from bytelab.revisions.gate.showing import print_gate
    from bytelab.revisions.planning import RunOptions
    from bytelab.revisions.setup import Setup
    from bytelab_analysis.rundir import require_unused

    setup = Setup([*only], [*where], build, kernel, source, RunOptions(**options))
    _revisions.require_one_way_to_build(build, kernel, setup.settings.accel)
    is_foreign = build is not None or kernel or source
    path = out or (cached_run_path if is_foreign else default_run_path)("gate")
    require_unused(path)
    Placer.for_this_process(setup.settings.cpus)  # refuses a CPU that cannot be had
    if kernel:
        from bytelab.revisions.gate.kernel import run_kernel_gate

        run, outcome = run_kernel_gate(base, head, setup, path)
    else:
        run, outcome = run_gate(base, head, setup, path)
    print_gate(outcome, run)
    if outcome.decision == "nothing compared":
        raise InputError(f"{outcome.headline} {_WHERE_COMMANDS_RUN if build else ''}".strip())
    return outcome.exit_status
