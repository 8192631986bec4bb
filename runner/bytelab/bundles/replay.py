"""Runs somebody else's plan here, and sets the two runs side by side."""

import contextlib
import shlex
import tempfile
from collections.abc import Iterator
from dataclasses import dataclass, replace
from pathlib import Path

from bytelab import lab
from bytelab.bundles import layout
from bytelab.bundles.archive import unpack
from bytelab.bundles.origin import Origin, patch_printer
from bytelab.privacy import hide_home
from bytelab.terminal.comparison import print_comparison
from bytelab.terminal.console import print_table
from bytelab.terminal.results import print_results
from bytelab.trust.soundness import require_sound
from bytelab_analysis.claims.judge import judge_claims
from bytelab_analysis.compare import compare_summaries
from bytelab_analysis.errors import InputError
from bytelab_analysis.model import Plan
from bytelab_analysis.report import render_report
from bytelab_analysis.rundir import Run, load_run
from bytelab_analysis.stats import MARGIN
from bytelab_analysis.summary import Summary


@dataclass(frozen=True)
class Original:
    run: Run
    source_notice: str  # empty if this copy of the lab is the one that measured it


@contextlib.contextmanager
def open_original(path: Path) -> Iterator[Original]:
    """From a bundle, an unpacked bundle or a run directory."""
    with tempfile.TemporaryDirectory(prefix="bytelab-replay-") as scratch:
        if not path.is_dir():
            unpack(path, folder := Path(scratch))
            if not (folder / layout.RUN).is_dir():
                raise InputError(f"{path} is damaged: it holds no run")
            run_path, patch = (folder / layout.RUN).rename(folder / "original"), patch_printer
        else:
            folder, patch = path, _unpacked_patch_printer
            run_path = path / layout.RUN if (path / layout.INDEX).is_file() else path
        try:
            run = load_run(run_path)
            require_sound(run.plan, str(path))
            judge_claims(Summary(run))  # damage shows now, and not after the measuring
        except InputError as error:
            raise InputError(str(error).replace(f"{scratch}/original", str(path))) from error
        printer = patch(path.absolute()) if (folder / layout.PATCH).is_file() else None
        yield Original(run, _source_notice(Origin.of(run.manifest), path, printer))


def plan_again(plan: Plan, cpus: list[int], folder: Path | None) -> Plan:
    """The same trials in the same order, a search's finalists included."""
    cwd = hide_home(str(folder.absolute()), "@{home}") if folder else ""
    cells = [replace(cell, cwd=cwd) if cell.cwd and cwd else cell for cell in plan.cells]
    return replace(plan, cells=cells, trials=list(plan.trials), cpus=cpus or plan.cpus)


def show_replay(original: Original, label: Path, again: Run) -> int:
    """Prints the comparison and renders both runs as one report. Returns the exit status."""
    old, new = Summary(original.run), Summary(again)
    comparison = compare_summaries(old, new)
    print_comparison(comparison, replace(original.run, path=label), again, round(MARGIN * 100))
    if not comparison.changes:
        print("No cell was measured in both runs, so nothing has been reproduced.")
    _print_claims(old, new)
    print_results(new, experiments=[])  # the skips and failures, with their reasons
    notices = [original.source_notice.partition("\n")[0]] if original.source_notice else []
    render_report([original.run, again], again.path / "report", notices)
    if original.source_notice:
        print(f"\n{original.source_notice}")
    print(f"\nRun:    {again.path}\nReport: {again.path / 'report/index.html'}")
    return int(again.failed)


def _print_claims(old: Summary, new: Summary) -> None:
    rows = [
        [a.id, a.verdict, b.verdict, "" if a.verdict == b.verdict else "differs"]
        for a, b in zip(judge_claims(old), judge_claims(new), strict=True)
        if {a.verdict, b.verdict} != {"not-measured"}
    ]
    if rows:
        print()
        print_table(["claim", "A", "B", ""], rows)


def _unpacked_patch_printer(path: Path) -> str:
    return f"cat {shlex.quote(str(path / layout.PATCH))}"


def _source_notice(theirs: Origin, path: Path, patch: str | None) -> str:
    ours = Origin(*lab.source_revision())
    same_revision = theirs.revision == ours.revision
    same_commit = same_revision and ours.revision and not (ours.dirty or theirs.dirty)
    # A copy that Nix built from a plain folder has no revision, and is known by its files alone.
    if same_commit or (theirs.is_this_copy() and (same_revision or not ours.revision)):
        return ""
    what = "sources" if same_revision else "source revision"
    notice = f"Different {what}: the original was measured with {theirs}, and this is {ours}."
    if not theirs.revision:
        return notice
    if patch:
        notice += "\nThe command below runs the sender's change, so read it first:\n  " + patch
    elif theirs.dirty:
        notice += "\nThose changes were not handed over."
    command = theirs.replay_command(path.absolute(), patch)
    return f"{notice}\nFor the original's revision, in a clone of the lab:\n  {command}"
