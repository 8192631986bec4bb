"""A gate's verdict, or a bisection's culprit."""

from collections.abc import Iterator, Sequence

from bytelab_analysis.document.blocks import (
    Block,
    Command,
    Entry,
    Fold,
    Section,
    Table,
    Text,
    experiment_anchor,
    profile_anchor,
    without_empty_columns,
)
from bytelab_analysis.report.subjects import Subject
from bytelab_analysis.revisions.bisection import Bisection, load_bisection, short
from bytelab_analysis.revisions.gate import UNFINISHED, CellOutcome, GateOutcome, load_gate
from bytelab_analysis.stats import Estimate
from bytelab_analysis.wording.figures import format_ratio
from bytelab_analysis.wording.words import counted, listed


def revisions_section(subjects: Sequence[Subject]) -> Section:
    blocks: list[Block] = []
    for subject in subjects:
        own: list[Block] = []
        if gate := load_gate(subject.run):
            own += _gate(gate)
        elif bisection := load_bisection(subject.run):
            own += _bisection(bisection, subject)
        elif subject.run.plan.kind == "gate":
            own.append(Text(UNFINISHED, "warning"))
        blocks += [Fold(subject.label, own, True)] if own and subject.label else own
    return Section("verdict", "Verdict", blocks)


def _ratio(ratio: Estimate | None) -> Entry:
    return Entry(format_ratio(ratio), counted(ratio.n, "round")) if ratio else Entry()


def _gate(gate: GateOutcome) -> Iterator[Block]:
    yield Text(gate.headline, "" if gate.decision == "passed" else "warning")
    yield Text(f"{gate.sides}. Below 1x, head is worse; ranges are 95% intervals.", "note")
    if gate.build:
        yield Text("Both were built with:", "note")
        yield Command(gate.build)
    if notable := gate.having("failed", "slower", "doubted", "unconfirmed", "not compared"):
        yield _outcomes(notable)
    if fine := gate.having("cleared", "passed"):
        yield Fold(f"{counted(len(fine), 'cell')} passed", [_outcomes(fine)], len(fine) <= 10)


def _outcomes(cells: Sequence[CellOutcome]) -> Table:
    rows = [
        [
            Entry(cell.label, links=[("figures", experiment_anchor(cell.experiment))]),
            _ratio(cell.ratio),
            Entry(cell.reason, tag=cell.outcome),
        ]
        for cell in cells
    ]
    return without_empty_columns(Table(["cell", "head over base", "outcome"], rows, prose=True))


def _bisection(found: Bisection, subject: Subject) -> Iterator[Block]:
    yield Text(found.headline, "warning" if found.outcome == "undecided" else "")
    yield from map(Text, found.account)
    roles = {found.good: "the good end", found.bad: "the bad end"}
    if found.culprit and found.parent:
        roles |= {found.parent: "the culprit's parent", found.culprit: "the culprit"}
    names = [f"{short(commit)} is {role}" for commit, role in roles.items()]
    yield Text(f"On this page, {listed(names)}.", "note")
    if found.functions:
        rows = [
            [
                Entry(f.name, f.program, code="name"),
                Entry(f"{f.before:.1%}"),
                Entry(f"{f.after:.1%}"),
            ]
            for f in found.functions
        ]
        yield Table(["function", "before", "after"], rows)
        yield Text("The share of its program's profile that each spent in its own code.", "note")
    if any(profile.stacks.total for profile in subject.profiles.select(found.experiment)):
        yield Text("", links=[("Flamegraphs, before and after", profile_anchor(found.experiment))])
    yield Text("To see the difference again:", "note")
    yield Command(found.reproduce)
    steps = [
        [
            Entry(short(step.commit), step.subject, code="name"),
            _ratio(step.against_good),
            _ratio(step.against_bad),
            Entry(step.note, tag=step.resembles),
        ]
        for step in found.steps
    ]
    if steps:
        table = Table(["commit", "against good", "against bad", "resembles"], steps, prose=True)
        yield Fold(counted(len(steps), "step"), [without_empty_columns(table)])
