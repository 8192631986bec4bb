"""`bytelab gate`."""

import os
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
@click.option(
    "--only",
    multiple=True,
    metavar="FILE.toml|EXPERIMENT",
    help="What to measure. Default, in the lab's repository: the cells of bench-all --quick.",
)
@_revisions.where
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
    help="The run directory to create. Default: a new one under results/, or with --build in "
    "the cache.",
)
def command(
    base: str,
    head: str | None,
    build: str | None,
    only: tuple[str, ...],
    where: tuple[str, ...],
    out: Path | None,
    **options: Any,
) -> int:
    """Fail if a repository got slower between two revisions.

    Builds BASE and HEAD (default: the work tree), each in a tree of its own, and runs them in
    turns. It exits 1 if a cell is confirmed slower or fails on HEAD alone, 2 if a build fails, and
    3 if a cell could not be judged and is not safe to pass.
    """
    from bytelab.commands._publish import default_run_path
    from bytelab.host.placement import Placer
    from bytelab.install import lab
    from bytelab.revisions.gate.running import run_gate
    from bytelab.revisions.planning import RunOptions
    from bytelab.terminal.console import show
    from bytelab_analysis.decisions.quality import is_busy, load_sentences
    from bytelab_analysis.document.blocks import Items
    from bytelab_analysis.report.sections.causes import cause_blocks
    from bytelab_analysis.report.sections.revisions import gate_blocks
    from bytelab_analysis.rundir import require_unused

    path = out or default_run_path("gate")
    if not out and build is not None:  # results/ would be in the user's work tree
        path = lab.cache_dir() / "runs" / f"{path.name}-{os.getpid()}"
    require_unused(path)
    settings = RunOptions(**options)
    Placer.for_this_process(settings.cpus)  # refuses a CPU that cannot be had
    run, outcome = run_gate(base, head, build, only, where, settings, path)
    print(f"Base: {outcome.base}\nHead: {outcome.head}\nRun:  {path}")
    if is_busy(load := run.manifest.get("load", {})):
        print(*load_sentences(load))
    print()
    notes = Items([f"note: {note}" for note in outcome.notes])
    show([*gate_blocks(outcome), notes, *cause_blocks(run)])
    if outcome.decision == "nothing compared":
        raise InputError(f"{outcome.headline} {_WHERE_COMMANDS_RUN if build else ''}".strip())
    print(f"\n{outcome.headline}")
    return outcome.exit_status
