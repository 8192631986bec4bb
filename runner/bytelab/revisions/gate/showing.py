"""Prints a gate's outcome. The verdict comes last, where a reader of a long log looks."""

import shlex

from bytelab.terminal.console import show
from bytelab_analysis.decisions.quality import is_busy, load_sentences
from bytelab_analysis.document.blocks import Block, Command, Entry, Items, Section, Table, Text
from bytelab_analysis.report.sections.causes import cause_blocks
from bytelab_analysis.report.sections.counts import brief_counts
from bytelab_analysis.report.sections.patch import brief_patches, brief_profiles
from bytelab_analysis.report.sections.revisions import gate_blocks
from bytelab_analysis.results.metrics import stored_metric
from bytelab_analysis.revisions.gate import CellOutcome, GateOutcome
from bytelab_analysis.rundir import Run
from bytelab_analysis.summary import Summary
from bytelab_analysis.wording.ratios import doubt_word, spell_ratio, verdict_word
from bytelab_analysis.wording.words import counted


def print_gate(outcome: GateOutcome, run: Run) -> None:
    if outcome.kernel:
        show([Items(outcome.commits)])
    else:
        print(f"Base: {outcome.base}\nHead: {outcome.head}")
    print(f"Run:  {run.path}")
    if is_busy(load := run.manifest.get("load", {})) and not run.plan.counted:
        print(*load_sentences(load))
    print()
    notes = Items([f"note: {note}" for note in outcome.notes])
    verdicts = [*gate_blocks(outcome), notes]
    show(_of_kernels(run, verdicts) if outcome.kernel else [*verdicts, *cause_blocks(run)])
    if outcome.decision != "nothing compared":
        print()
        show([Text(outcome.headline)])


def print_side_by_side(original: GateOutcome, replay: GateOutcome) -> None:
    """Cells that have the same outcome in both, and no ratio, are only counted."""
    old, new = ({cell.label: cell for cell in gate.cells} for gate in (original, replay))
    rows, differing = [], 0
    for label in old | new:
        pair = [_entry(old.get(label), original.margin), _entry(new.get(label), replay.margin)]
        differs = pair[0].tag != pair[1].tag
        differing += differs
        if differs or any(entry.text for entry in pair):
            rows.append([Entry(label), *pair, Entry("differs" if differs else "")])
    cells = counted(len(old | new), "cell")
    same = f"{differing:,} of {cells} ended otherwise" if differing else "every cell ended alike"
    verdict = "is the original's" if original.decision == replay.decision else "DIFFERS"
    print()
    show([Table(["head over base", "original", "replay", ""], rows)] if rows else [])
    print()
    show([Text(f"Original: {original.headline}")])
    show([Text(f"Replay:   {replay.headline}")])
    show([Text(f"The verdict {verdict}, and {same}.")])


def _entry(cell: CellOutcome | None, margin: float) -> Entry:
    if not cell:
        return Entry(tag="absent")
    metric = stored_metric(cell.metric)
    outcome = "passed" if cell.outcome == "cleared" else cell.outcome
    figure, interval = spell_ratio(cell.ratio, metric, margin) if cell.ratio else ("", "")
    word = doubt_word(cell.doubts) if cell.doubts else verdict_word(outcome, metric)
    return Entry(figure, interval, word)


def _of_kernels(run: Run, verdicts: list[Block]) -> list[Block]:
    """The tables of counts are long, so they go first and leave the verdicts on the screen."""
    summary = Summary(run)
    path, report = (shlex.quote(str(each)) for each in (run.path, run.path / "report"))
    more = f"bytelab export {path} --format mail\nbytelab report {path} --out {report}"
    return [
        *brief_counts(summary),
        *brief_profiles(summary),
        *brief_patches(summary),
        Section("", "", verdicts),
        Section("", "For a mail to a list, or the full report:", [Command(more)]),
    ]
