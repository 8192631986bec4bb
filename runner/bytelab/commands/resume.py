"""`bytelab resume`."""

from pathlib import Path

import click

from bytelab.commands import _options


@click.command("resume")
@click.argument("path", metavar="RUN", type=click.Path(path_type=Path))
@_options.allow_commands
def command(path: Path, allow_commands: bool) -> int:
    """Finish an interrupted run or bisection.

    It refuses if the machine, the tools or the workloads have changed.
    """
    from bytelab.bundles.reading import require_run_directory
    from bytelab.bundles.replay import is_replay, show_replay
    from bytelab.bundles.replaying import resume_replay
    from bytelab.commands._publish import show_run, with_resume_hint
    from bytelab.driver import resume_run
    from bytelab.revisions.bisect.command import resume_bisection
    from bytelab.revisions.bisect.journal import is_unfinished
    from bytelab.trust.resuming import require_resumable
    from bytelab_analysis.rundir import load_run

    if is_unfinished(path):
        return resume_bisection(path)
    require_run_directory(path)
    run = load_run(path)
    if is_replay(path):
        return show_replay(with_resume_hint(path, lambda: resume_replay(run, allow_commands)))
    require_resumable(run, allow_commands)
    return show_run(with_resume_hint(path, lambda: resume_run(path)))
