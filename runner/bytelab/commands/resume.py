"""`bytelab resume`."""

from pathlib import Path

import click

from bytelab.commands import _options


@click.command("resume")
@click.argument("path", metavar="RUN", type=click.Path(path_type=Path))
@_options.allow_commands
def command(path: Path, allow_commands: bool) -> int:
    """Finish an interrupted run.

    It refuses if the machine, the tools or the workloads have changed.
    """
    from bytelab.driver import resume_run
    from bytelab.publish import mark_for_nix, show_run, with_resume_hint
    from bytelab.trust.resuming import require_resumable
    from bytelab_analysis.rundir import load_run

    require_resumable(load_run(path), allow_commands)
    run = with_resume_hint(path, lambda: resume_run(path))
    if run.plan.cliffs:  # only bench-all looks for cliffs
        mark_for_nix(path)
    return show_run(run, headlines_only=run.plan.cliffs)
