"""Opens the run that is to be replayed, keeps it with its replay, and sets the two side by side."""

import contextlib
import re
import shlex
from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from pathlib import Path

from bytelab.bundles import layout
from bytelab.bundles.files.departures import departures, unobserved
from bytelab.bundles.gates.replay import refuse_bisection, show_gate_replay
from bytelab.bundles.kernels.counts import counts_identical
from bytelab.bundles.origin import Origin, patch_printer
from bytelab.bundles.pack import copy_run
from bytelab.bundles.reading import open_run_or_bundle
from bytelab.execute.workspace import guarded_folder
from bytelab.install import lab
from bytelab.privacy import hide_home, redact
from bytelab.privacy.files import REPLAYS
from bytelab.terminal.console import print_table, show
from bytelab.trust.soundness import require_sound
from bytelab_analysis.claims.judge import judge_claims
from bytelab_analysis.compare import RunComparison, compare_summaries
from bytelab_analysis.errors import writing
from bytelab_analysis.files.text import printable
from bytelab_analysis.report import render_report
from bytelab_analysis.report.brief import problems_and_notes
from bytelab_analysis.report.two_runs import two_runs
from bytelab_analysis.rundir import Run, load_run, read_json, write_json
from bytelab_analysis.summary import Summary
from bytelab_analysis.wording.words import listed

_ORIGINAL = "original"
_NOTE = "replay.json"
_DEPARTURES_SHOWN = 20
_IDLE = re.compile(r"build\.|exported\.LD_PRELOAD")


@dataclass(frozen=True)
class Note:
    """The content of replay.json."""

    label: str = ""  # the original, as the user named it
    source_notice: str = ""
    allow_differences: bool = False
    differences: list[str] = field(default_factory=list)  # that were found before it ran
    private: str = ""  # the name of the folder that holds its carried files
    rewritten: dict[str, str] = field(default_factory=dict)  # see Placement


@dataclass(frozen=True)
class Original:
    run: Run
    source_notice: str  # empty if this copy of the lab is the one that measured it
    bundle: Path | None = None


@contextlib.contextmanager
def open_original(path: Path) -> Iterator[Original]:
    """From a bundle, an unpacked bundle or a run directory."""
    with open_run_or_bundle(path) as opened:
        run, patch = opened.run, None
        refuse_bisection(run)
        require_sound(run.plan, str(path), gate_too=True)
        judge_claims(Summary(run))  # damage shows now, and not after the measuring
        if opened.bundle and (file := opened.bundle.absolute() / layout.PATCH).is_file():
            unpacked = f"cat {shlex.quote(str(file))}"
            patch = unpacked if path.is_dir() else patch_printer(path.absolute())
        yield Original(run, _source_notice(Origin.of(run.manifest), path, patch), opened.bundle)


def keep_original(original: Original, label: Path, note: Note, replay: Path) -> None:
    """Before the first trial, so that a replay that is resumed still has something to compare."""
    with writing(replay / _ORIGINAL):
        copy_run(original.run, replay / _ORIGINAL)
    notice = _printable_lines(redact(hide_home(original.source_notice, "@{home}")))
    differences = [printable(redact(each.partition("\n")[0])) for each in note.differences]
    named = replace(note, label=printable(redact(str(label))), source_notice=notice)
    write_json(replay / _NOTE, replace(named, differences=differences))


def read_note(replay: Path) -> Note:
    return read_json(replay / _NOTE, Note)


def add_differences(replay: Path, found: list[str]) -> None:
    note = read_note(replay)
    write_json(replay / _NOTE, replace(note, differences=[*note.differences, *map(redact, found)]))


def kept_original(replay: Path) -> Run:
    return load_run(replay / _ORIGINAL)


def is_replay(path: Path) -> bool:
    return (path / _NOTE).is_file()


def show_replay(again: Run) -> int:
    """Prints the comparison and renders both runs as one report. Returns the exit status."""
    note = read_note(again.path)
    notice = _printable_lines(note.source_notice.replace("@{home}", str(Path.home())))
    original, label = Original(kept_original(again.path), notice), Path(note.label)
    old, new = Summary(original.run), Summary(again)
    comparison = _without_moves(compare_summaries(old, new, again.plan.margin))
    if all(cell.is_users for cell in again.plan.cells):  # one side alone having these is no matter
        rows = [row for row in comparison.differences if not _IDLE.match(row[0]) or all(row)]
        comparison = replace(comparison, differences=rows)
    show(two_runs(comparison, replace(original.run, path=label), again, again.plan.margin))
    if not comparison.changes:
        print("No cell was measured in both runs, so nothing has been reproduced.")
    _print_claims(old, new)
    show([problems_and_notes(new)])
    status = show_gate_replay(original.run, again) if again.plan.kind == "gate" else 0
    notices = [original.source_notice.partition("\n")[0]] if original.source_notice else []
    if counts := counts_identical(original.run, again):
        print(f"\n{counts}")
    if note.rewritten:
        print("Carried scripts that spell out full paths ran with those of the private folder.")
    if unseen := unobserved(original.run, again):
        print(printable(f"Not watched whole, so other files may have been used: {listed(unseen)}"))
    if other := note.differences + departures(original.run, again, note.rewritten):
        heading = "This is no reproduction: the replay ran on another subject"
        lines = [printable(redact(line)) for line in other]
        notices.append(f"{heading}: {listed(lines)}.")
        print(f"\n{heading}.", *lines[:_DEPARTURES_SHOWN], sep="\n  ")
        status = status or int(not note.allow_differences)
    render_report([original.run, again], again.path / "report", notices, guarded_folder)
    if original.source_notice:
        print(f"\n{original.source_notice}")
    print(f"\nRun:    {again.path}\nReport: {again.path / 'report/index.html'}")
    return status or int(again.failed)


def _without_moves(comparison: RunComparison) -> RunComparison:
    """That a carried file was in the private folder is no difference. Its digest is checked."""
    moved = [key for key, *row in comparison.differences if REPLAYS in f"{key} {row[1]}"]
    digests = {key: new for key, old, new in comparison.differences if key in moved and not old}
    left = {
        key.partition("programs.")[2]
        for key, old, new in comparison.differences
        if moved and new is None and old in digests.values()
    }
    rows = [
        (key, old, new)
        for key, old, new in comparison.differences
        if key not in moved
        and not (new is None and old in digests.values())
        and key.partition("resolved.")[2] not in left - {""}
    ]
    return replace(comparison, differences=rows)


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
