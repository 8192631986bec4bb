"""`bytelab replay`."""

import sys
from functools import partial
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
    help="Where the sender's own files are on this machine; for a gate, the clone.",
)
@click.option(
    "--allow-differences",
    is_flag=True,
    help="Replay it though a program, input, preload or kernel differs or is missing.",
)
@_options.cpus
@_options.out
@click.option("--dry-run", is_flag=True, help="Check it, show what needs consent, and run nothing.")
def command(
    path: Path,
    allow_commands: bool,
    cwd: Path | None,
    allow_differences: bool,
    cpus: list[int],
    out: Path | None,
    dry_run: bool,
) -> int:
    """Run a bundle's plan again here, and compare the results.

    It refuses if what was measured differs here. Any command that is not one of the lab's own
    workloads is shown, and needs your consent, as do the files that the bundle carries.
    """
    from bytelab.bundles.replay import open_original, show_replay
    from bytelab.bundles.replaying import Replay, listed_differences
    from bytelab.commands._publish import cached_run_path, default_run_path, with_resume_hint
    from bytelab.host.placement import Placer
    from bytelab.install import lab
    from bytelab.trust import consent
    from bytelab_analysis.files.text import printable
    from bytelab_analysis.rundir import require_unused

    with open_original(path) as original:
        replay = Replay(original, path, cwd, cpus)
        plan, found = replay.plan, replay.findings
        target = out or (cached_run_path if replay.is_gate else default_run_path)("replay")
        require_unused(target)
        Placer.for_this_process(plan.cpus)  # refuses a CPU that cannot be had
        if original.source_notice:
            print(original.source_notice, file=sys.stderr)
        size = f"{len(plan.trials):,} trials on {' and '.join(plan.targets)}, seed {plan.seed}."
        print(size, file=sys.stdout if dry_run else sys.stderr)
        for note in found.notes:
            print(f"note: {printable(note)}", file=sys.stderr)
        if not allow_differences:
            replay.refuse_differences()
        elif found.differences:
            differences = listed_differences(found.differences)
            print(f"warning: the subject differs:{differences}", file=sys.stderr)
        if dry_run:
            consent.show_all_foreign(plan, found.foreign)
            return 0
        consent.require_consent(plan, allow_commands, found.foreign)
        if not all(cell.is_users for cell in plan.cells):
            lab.bin_dir(full=plan.tier == "full")  # an installed copy builds its workloads here
        start = partial(replay.start, target, allow_differences)
        again = start() if replay.is_gate else with_resume_hint(target, start)
    return show_replay(again)
