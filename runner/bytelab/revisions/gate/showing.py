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
    why = _about_the_kernels(run) if outcome.kernel else cause_blocks(run)
    show([*gate_blocks(outcome), notes, *why])
    if outcome.decision != "nothing compared":
        print()
        show([Text(outcome.headline)])


def _about_the_kernels(run: Run) -> list[Block]:
    summary = Summary(run)
    mail = Command(shlex.join(["bytelab", "export", str(run.path), "--format", "mail"]))
    return [
        *brief_patches(summary),
        *brief_counts(summary),
        *brief_profiles(summary),
        Section("", "For a mailing list:", [mail]),
    ]
