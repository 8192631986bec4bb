"""Runs somebody else's plan here, and sets the two runs side by side."""

import contextlib
import shlex
from collections.abc import Iterator
from dataclasses import dataclass, replace
from pathlib import Path

from bytelab.bundles import layout
from bytelab.bundles.origin import Origin, patch_printer
from bytelab.bundles.pack import copy_run
from bytelab.bundles.reading import open_run_or_bundle
from bytelab.execute.workspace import guarded_folder
from bytelab.install import lab
from bytelab.privacy import hide_home, redact, tokens
from bytelab.privacy.planning import Concealer
from bytelab.terminal.console import print_table, show
from bytelab.trust.soundness import require_sound
from bytelab_analysis.claims.judge import judge_claims
from bytelab_analysis.compare import compare_summaries
from bytelab_analysis.errors import writing
from bytelab_analysis.files.text import printable
from bytelab_analysis.model import Plan
from bytelab_analysis.report import render_report
from bytelab_analysis.report.brief import problems_and_notes
from bytelab_analysis.report.two_runs import two_runs
from bytelab_analysis.rundir import Run, load_run, read_json, write_json
from bytelab_analysis.summary import Summary

_ORIGINAL = "original"
_NOTE = "replay.json"


@dataclass(frozen=True)
class _Note:
    label: str  # the original, as the user named it
    source_notice: str


@dataclass(frozen=True)
class Original:
    run: Run
    source_notice: str  # empty if this copy of the lab is the one that measured it


@contextlib.contextmanager
def open_original(path: Path) -> Iterator[Original]:
    """From a bundle, an unpacked bundle or a run directory."""
    with open_run_or_bundle(path) as opened:
        run, patch = opened.run, None
        require_sound(run.plan, str(path))
        judge_claims(Summary(run))  # damage shows now, and not after the measuring
        if opened.bundle and (file := opened.bundle.absolute() / layout.PATCH).is_file():
            unpacked = f"cat {shlex.quote(str(file))}"
            patch = unpacked if path.is_dir() else patch_printer(path.absolute())
        yield Original(run, _source_notice(Origin.of(run.manifest), path, patch))


def plan_again(plan: Plan, cpus: list[int], folder: Path | None) -> Plan:
    """The same trials in the same order, finalists and a budget's further rounds included."""
    cwd = Concealer().tokenised(tokens.literal(str(folder.absolute()))) if folder else ""
    cells = [replace(cell, cwd=cwd) if cell.is_users and cwd else cell for cell in plan.cells]
    return replace(plan, cells=cells, trials=list(plan.trials), cpus=cpus or plan.cpus)


def keep_original(original: Original, label: Path, replay: Path) -> None:
    """Before the first trial, so that a replay that is resumed still has something to compare."""
    with writing(replay / _ORIGINAL):
        copy_run(original.run, replay / _ORIGINAL)
    notice = _printable_lines(redact(hide_home(original.source_notice, "@{home}")))
    write_json(replay / _NOTE, _Note(printable(redact(str(label))), notice))


def is_replay(path: Path) -> bool:
    return (path / _NOTE).is_file()


def show_replay(again: Run) -> int:
    """Prints the comparison and renders both runs as one report. Returns the exit status."""
    note = read_json(again.path / _NOTE, _Note)
    notice = _printable_lines(note.source_notice.replace("@{home}", str(Path.home())))
    original, label = Original(load_run(again.path / _ORIGINAL), notice), Path(note.label)
    old, new = Summary(original.run), Summary(again)
    comparison = compare_summaries(old, new, again.plan.margin)
    show(two_runs(comparison, replace(original.run, path=label), again, again.plan.margin))
    if not comparison.changes:
        print("No cell was measured in both runs, so nothing has been reproduced.")
    _print_claims(old, new)
    show([problems_and_notes(new)])
    notices = [original.source_notice.partition("\n")[0]] if original.source_notice else []
    render_report([original.run, again], again.path / "report", notices, guarded_folder)
    if original.source_notice:
        print(f"\n{original.source_notice}")
    print(f"\nRun:    {again.path}\nReport: {again.path / 'report/index.html'}")
    return int(again.failed)


def _printable_lines(text: str) -> str:
    return "\n".join(map(printable, text.split("\n")))


def _print_claims(old: Summary, new: Summary) -> None:
    rows = [
        [a.id, a.verdict, b.verdict, "" if a.verdict == b.verdict else "differs"]
        for a, b in zip(judge_claims(old), judge_claims(new), strict=True)
        if {a.verdict, b.verdict} != {"not-measured"}
    ]
    if rows:
        print()
        print_table(["claim", "A", "B", ""], rows)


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
