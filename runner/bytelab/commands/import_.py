"""`bytelab import`."""

import sys
from pathlib import Path

import click

from bytelab.commands import _options

_MAX_STACKS_SHOWN = 16 << 20  # drawing more takes more memory than importing it did


@click.command("import")
@click.argument(
    "files", metavar="FILE...", nargs=-1, required=True, type=click.Path(path_type=Path)
)
@_options.out
def command(files: tuple[Path, ...], out: Path | None) -> None:
    """Make a run and its report from other tools' files.

    It reads hyperfine's JSON, the output of every harness that `measure --score` knows, perf.data,
    the text of `perf script` and folded stacks, and tells them apart by their content.
    """
    from importlib.metadata import version

    from bytelab.commands._publish import default_run_path, show_run
    from bytelab.execute.workspace import guarded_folder
    from bytelab.install import lab
    from bytelab.privacy import scrubber
    from bytelab.run.manifest import now
    from bytelab_analysis.files.text import printable
    from bytelab_analysis.importing import import_files
    from bytelab_analysis.model import Manifest
    from bytelab_analysis.profiles import Profiles
    from bytelab_analysis.rundir import load_run

    out = out or default_run_path("import")
    manifest: Manifest = {"bytelab": version("bytelab"), "started": now(), "finished": now()}
    for warning in import_files(files, out, manifest, lab.tool_path(), scrubber(), guarded_folder):
        print(printable(f"warning: {warning}"), file=sys.stderr)
    run = load_run(out)
    profiles = Profiles(run).all
    for profile in profiles:
        samples = "stacks" if profile.samples is None else f"{profile.samples:,} samples"
        print(printable(f"{profile.cell}: {samples}{profile.event and ' of '}{profile.event}"))
    if sum(profile.path.stat().st_size for profile in profiles) > _MAX_STACKS_SHOWN:
        print(f"\nRun:    {out}\nIts stacks are many; `bytelab report` renders them.")
    else:
        show_run(run)
