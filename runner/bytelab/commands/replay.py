"""`bytelab replay`."""

import sys
from pathlib import Path

import click

from bytelab.commands import _options


@click.command("replay")
@click.argument("path", metavar="BUNDLE|RUN", type=click.Path(path_type=Path))
@_options.allow_commands
@click.option(
    "--cwd",
    type=click.Path(exists=True, file_okay=False, path_type=Path),
    metavar="FOLDER",
    help="Where the sender's own programs are on this machine.",
)
@_options.cpus
@_options.out
@click.option("--dry-run", is_flag=True, help="Check it, show what needs consent, and run nothing.")
def command(
    path: Path,
    allow_commands: bool,
    cwd: Path | None,
    cpus: list[int],
    out: Path | None,
    dry_run: bool,
) -> int:
    """Run a bundle's plan again here, and compare the results.

    Any command that is not one of the lab's own workloads is shown, and needs your consent.
    """

    from functools import partial

    from bytelab.bundles.replay import keep_original, open_original, plan_again, show_replay
    from bytelab.commands._publish import default_run_path, with_resume_hint
    from bytelab.driver import start_run
    from bytelab.host.placement import Placer
    from bytelab.install import lab
    from bytelab.trust import consent
    from bytelab_analysis.rundir import require_unused

    target = out or default_run_path("replay")
    require_unused(target)
    with open_original(path) as original:
        plan = plan_again(original.run.plan, cpus, cwd)
        Placer.for_this_process(plan.cpus)  # refuses a CPU that cannot be had
        if original.source_notice:
            print(original.source_notice, file=sys.stderr)
        size = f"{len(plan.trials):,} trials on {' and '.join(plan.targets)}, seed {plan.seed}."
        print(size, file=sys.stdout if dry_run else sys.stderr)
        if dry_run:
            consent.show_foreign(consent.foreign_cells(plan))
            return 0
        consent.require_consent(plan, allow_commands)
        lab.bin_dir(full=plan.tier == "full")  # an installed copy builds its workloads here
        keep = partial(keep_original, original, path)
        again = with_resume_hint(target, lambda: start_run(plan, target, attach=keep))
    return show_replay(again)
