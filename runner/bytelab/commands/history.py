"""`bytelab history`."""

import json
from pathlib import Path

import click

from bytelab.commands import _options
from bytelab_analysis.errors import InputError
from bytelab_analysis.files.text import printable


@click.command("history")
@click.argument("runs", nargs=-1, required=True, metavar="RUN...", type=click.Path(path_type=Path))
@click.option(
    "--out",
    type=click.Path(file_okay=False, path_type=Path),
    metavar="DIR",
    help="Where the page goes. Default: history, or no page with --json.",
)
@click.option("--json", "to_json", is_flag=True, help="Print the changes as JSON.")
@_options.margin
def command(runs: tuple[Path, ...], out: Path | None, to_json: bool, margin: float | None) -> None:
    """Draw each cell over many runs, and find where it changed.

    Machines are kept apart, and whatever a whole run drifted by is taken out first. A RUN may
    be a file that `import` reads; give such files oldest first.
    """
    from bytelab.bundles.snapshots import read_snapshots
    from bytelab_analysis.history import wording
    from bytelab_analysis.history.page import render_history
    from bytelab_analysis.history.timeline import build_timelines
    from bytelab_analysis.rundir import MANIFEST

    if out and (out / MANIFEST).exists():
        raise InputError(f"--out {out} is a run; name a folder for the page")
    timelines = build_timelines(read_snapshots(runs), margin)
    if not timelines:
        raise InputError("these runs have no figure to follow; emulated timings do not count")
    page = render_history(timelines, out or Path("history")) if out or not to_json else None
    if to_json:
        print(json.dumps(wording.as_json(timelines), indent=1))
        return
    for timeline in timelines:
        print(printable(timeline.machine))
        print(*wording.timeline_sentences(timeline), sep="\n")
        for shift in (*timeline.whole_shifts, *timeline.changes):
            print(f"\n{printable(wording.shift_sentence(shift))}")
            print(*(f"  {printable(line)}" for line in wording.difference_lines(shift)), sep="\n")
        print()
    print(f"Page: {page}")
