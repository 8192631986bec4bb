"""A gate's verdict, or a bisection's culprit, for the report, the terminal and the summary."""

from collections.abc import Iterator, Sequence

from bytelab_analysis.causes import load_causes
from bytelab_analysis.document.blocks import (
    Block,
    Command,
    Entry,
    Fold,
    Items,
    Section,
    Table,
    Text,
    experiment_anchor,
    profile_anchor,
    without_empty_columns,
)
from bytelab_analysis.report.sections.patch import by_experiment
from bytelab_analysis.report.subjects import Subject
from bytelab_analysis.results.doubts import NOT_EXERCISED
from bytelab_analysis.results.metrics import KERNEL_INSTRUCTIONS, Metric, stored_metric
from bytelab_analysis.revisions.bisection import Bisection, load_bisection, short
from bytelab_analysis.revisions.gate import UNFINISHED, CellOutcome, GateOutcome, load_gate
from bytelab_analysis.rundir import Run
from bytelab_analysis.stats import Estimate
from bytelab_analysis.wording.ratios import (
    doubt_word,
    how_to_read,
    spell_ratio,
    verdict_word,
    with_metric,
)
from bytelab_analysis.wording.words import by_reason, counted, listed

_MOST_PASSES_SHOWN = 10  # more are folded away


def revisions_section(subjects: Sequence[Subject]) -> Section:
    blocks: list[Block] = []
    for subject in subjects:
        own: list[Block] = []
        if gate := load_gate(subject.run):
            own += [Text(gate.headline, "" if gate.decision == "passed" else "warning")]
            own += [Items(gate.commits)] if gate.kernel else []
            own += gate_blocks(gate)
            own += [Text(f"Note: {note}", "note") for note in gate.notes if gate.kernel]
            own += (
                [Text("Both were built with:", "note"), Command(gate.build)] if gate.build else []
            )
            own += [Text("To repeat it:", "note"), Command(gate.reproduce)] if gate.kernel else []
        elif found := load_bisection(subject.run):
            own += [Text(found.headline, "warning" if found.outcome == "undecided" else "")]
            own += [*bisection_blocks(found, subject.run), *_guide_to_page(found, subject)]
        elif subject.run.plan.kind == "gate":
            own.append(Text(UNFINISHED, "warning"))
        blocks += [Fold(subject.label, own, True)] if own and subject.label else own
    return Section("verdict", "Verdict", blocks)


def gate_blocks(gate: GateOutcome) -> Iterator[Block]:
    """What bears the gate's headline out."""
    reading = how_to_read(stored_metric(cell.metric) for cell in gate.compared)
    if gate.is_counted and reading:
        reading = "Counts are of kernel instructions, unless a row names another; above 1x is more."
    how = ""
    if gate.kernel:
        how = f", built as {gate.kernel} and {'counted' if gate.is_counted else 'timed under KVM'}"
    yield Text(f"{gate.sides}{how}. {reading}".strip(), "note")
    groups = {
        "changed": [*gate.having("slower"), *reversed(gate.having("faster"))],
        "slower only by the luck of its layout": gate.having("layout"),
        "could not be decided": gate.having("doubted", "unconfirmed"),
        "passed": gate.having("cleared", "passed"),
    }
    folded = groups.pop("passed") if len(groups["passed"]) > _MOST_PASSES_SHOWN else []
    if any(groups.values()):
        yield _outcomes(gate, groups)
    if folded:
        yield Fold(f"{counted(len(folded), 'cell')} passed", [_outcomes(gate, {"passed": folded})])
    troubled = gate.having("failed", "not compared")
    problems = by_reason((cell.outcome, cell.label, cell.reason) for cell in troubled)
    for words, cells in (
        ("new in head", gate.having("new")),
        ("gone from head", gate.having("gone")),
    ):
        problems += [f"{words}: {listed([cell.label for cell in cells], 12)}"] if cells else []
    if idle := [(cell.experiment, cell.cell) for cell in gate.having("not exercised")]:
        names = by_experiment(idle, ((cell.experiment, cell.cell) for cell in gate.compared))
        problems.append(f"{NOT_EXERCISED}: {counted(len(idle), 'cell')} of {listed(names, 12)}")
    if problems:
        yield Items(problems)
    if gate.time_it:
        yield Text("To time what counts cannot judge, on a machine with KVM:")
        yield Command(gate.time_it)


def _outcomes(gate: GateOutcome, groups: dict[str, list[CellOutcome]]) -> Table:
    rows: list[Sequence[Entry] | str] = []
    for heading, cells in groups.items():
        rows += [heading, *(_outcome(gate, cell) for cell in cells)] if cells else []
    extent = "spread" if gate.is_counted else "95% interval"
    return without_empty_columns(Table(["cell", f"head over base ({extent})", "pairs"], rows))


def _outcome(gate: GateOutcome, cell: CellOutcome) -> list[Entry]:
    metric = stored_metric(cell.metric)
    word = verdict_word(cell.outcome, metric)
    if cell.doubts:
        word = doubt_word(cell.doubts)
    figure, interval = spell_ratio(cell.ratio, metric, gate.margin) if cell.ratio else ("", "")
    remark = cell.reason
    if cell.over_layouts:
        averaged = f"over several layouts, {spell_ratio(cell.over_layouts, metric, gate.margin)}"
        if cell.over_layouts == cell.ratio:
            averaged = "this is over several layouts"
        remark = f"{averaged}; {remark}" if remark else averaged
    is_usual = gate.is_counted and metric == KERNEL_INSTRUCTIONS
    name = cell.label if is_usual else with_metric(cell.label, metric)
    return [
        Entry(name, links=[("figures", experiment_anchor(cell.experiment))]),
        Entry(figure or "no ratio", interval, word, remark=remark),
        Entry(f"{cell.ratio.n:,}" if cell.ratio and not gate.is_counted else ""),
    ]


def bisection_blocks(found: Bisection, run: Run) -> Iterator[Block]:
    """What bears the bisection's headline out."""
    yield Items([*found.account])
    if found.functions and not load_causes(run):  # a cause tells of them in its own way
        rows = [
            [
                Entry(f.name, f.program, code="name"),
                Entry(f"{f.before:.1%}"),
                Entry(f"{f.after:.1%}"),
            ]
            for f in found.functions
        ]
        yield Table(["function (program)", "own share before", "after"], rows)
    yield Text("To see the difference again:", "note")
    yield Command(found.reproduce)
    metric = stored_metric(found.metric)
    steps = [
        [
            Entry(short(step.commit), step.subject, code="name"),
            _against(step.against_good, metric),
            _against(step.against_bad, metric),
            Entry(step.note, tag=step.resembles),
        ]
        for step in found.steps
    ]
    if steps:
        table = Table(["commit", "against good", "against bad", "resembles"], steps, prose=True)
        yield Fold(counted(len(steps), "step"), [without_empty_columns(table)])


def _against(gain: Estimate | None, metric: Metric) -> Entry:
    if not gain:
        return Entry()
    return Entry(str(spell_ratio(gain, metric)), counted(gain.n, "round"))


def _guide_to_page(found: Bisection, subject: Subject) -> Iterator[Text]:
    roles = {found.good: "the good end", found.bad: "the bad end"}
    if found.culprit and found.parent:
        roles |= {found.parent: "the culprit's parent", found.culprit: "the culprit"}
    names = [f"{short(commit)} is {role}" for commit, role in roles.items()]
    yield Text(f"On this page, {listed(names)}.", "note")
    if any(profile.stacks.total for profile in subject.profiles.select(found.experiment)):
        yield Text("", links=[("Flamegraphs, before and after", profile_anchor(found.experiment))])
