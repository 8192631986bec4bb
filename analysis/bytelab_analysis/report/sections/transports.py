"""The decision table: which way to move bytes, for each machine or kernel."""

from collections.abc import Iterator, Sequence

from bytelab_analysis.document.blocks import (
    Block,
    Entry,
    Headline,
    Section,
    Table,
    Text,
    experiment_anchor,
)
from bytelab_analysis.report.entries import why_not_the_quotient
from bytelab_analysis.report.subjects import Column, Subject
from bytelab_analysis.transports import HEADERS, TITLE, Decision, decide, notes, row_of
from bytelab_analysis.transports.ways import way_name
from bytelab_analysis.wording.ratios import (
    ratio_of,
    verdict_of,
)
from bytelab_analysis.wording.words import counted


def transports_section(subjects: Sequence[Subject]) -> Section:
    blocks: list[Block] = []
    for subject in subjects:
        for table in decide(subject.summary):
            label = Column(subject, table.target).label
            rows: list[Sequence[Entry] | str] = [label] if label else []
            rows += map(_entries, table.decisions)
            blocks += [Table(HEADERS, rows, prose=True), *(Text(n, "note") for n in notes(table))]
    return Section("decisions", TITLE, blocks)


def transports_headlines(subject: Subject) -> Iterator[Headline]:
    """One finding for each row of the first target's table."""
    experiments = {experiment.name: experiment for experiment in subject.experiments}
    for decision in (each for table in decide(subject.summary)[:1] for each in table.decisions):
        row, lead, best = row_of(decision), decision.lead, decision.best[0]
        via = str(best.params["via"])
        words = experiments[best.experiment].labels.get(f"via={via}", via)
        text = f"The best median is {row.figure}, by {way_name(best).replace(via, words, 1)}."
        if row.plain:
            text += f" The plain way gave {row.plain}."
        if others := len(decision.best) - 1:
            text += f" {counted(others, 'other way')} may be as good as the best."
        figure, interval, tip = "no verdict", "", "Do not act on this yet."
        if lead and lead.verdict == "faster":
            figure = verdict_of(lead)
            if ratio := ratio_of(lead):
                figure, interval = f"{ratio.figure} {figure}", f"95% CI {ratio.interval}"
            text += why_not_the_quotient(lead)
            tip = f"Use it if you accept its catch: {row.catch}." if row.catch else "Use it."
        elif (lead and lead.verdict == "same") or (best is decision.plain and not others):
            figure, tip = "no gain", "Keep the plain way."
        topic = f"Which way for {row.need} ({row.setting})"
        yield Headline(figure, text, "decisions", topic, tip, interval)


def _entries(decision: Decision) -> Sequence[Entry]:
    row, experiment = row_of(decision), decision.best[0].experiment
    return [
        Entry(row.need, row.setting, links=[("figures", experiment_anchor(experiment))]),
        Entry(row.best, row.figure),
        Entry(
            row.lead,
            row.plain and f"against {row.plain}",
            remark=why_not_the_quotient(decision.lead).strip(),
        ),
        Entry(row.catch),
    ]
