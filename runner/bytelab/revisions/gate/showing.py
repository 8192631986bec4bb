"""Prints a gate's outcome. The verdict comes last, where a reader of a long log looks."""

import shlex

from bytelab.terminal.console import show
from bytelab_analysis.decisions.quality import is_busy, load_sentences
from bytelab_analysis.document.blocks import Block, Command, Items, Section, Text
from bytelab_analysis.report.sections.causes import cause_blocks
from bytelab_analysis.report.sections.counts import brief_counts
from bytelab_analysis.report.sections.patch import brief_patches, brief_profiles
from bytelab_analysis.report.sections.revisions import gate_blocks
from bytelab_analysis.revisions.gate import GateOutcome
from bytelab_analysis.rundir import Run
from bytelab_analysis.summary import Summary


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
