"""Published claims, with this machine's figure beside the author's."""

from collections import Counter, defaultdict
from collections.abc import Sequence

from bytelab_analysis.claims.judge import Judgement
from bytelab_analysis.report.document import (
    Block,
    Entry,
    Fold,
    Section,
    Table,
    Text,
    counted,
    experiment_anchor,
    listed,
)
from bytelab_analysis.report.subjects import Subject, prefixed

_VERDICTS = ("reproduced", "contradicted", "inconclusive", "not-measured")


def claims_tally(claims: Sequence[Judgement]) -> str:
    seen = Counter[str](claim.verdict for claim in claims)
    return listed([f"{seen[word]} {word.replace('-', ' ')}" for word in _VERDICTS if seen[word]])


def claims_section(subjects: Sequence[Subject]) -> Section:
    judged = {subject: {c.id: c for c in subject.claims} for subject in subjects if subject.claims}
    articles: dict[tuple[str, str], dict[str, Judgement]] = defaultdict(dict)
    for claims in judged.values():
        for claim in claims.values():
            articles[claim.source.author, claim.source.title].setdefault(claim.id, claim)

    blocks: list[Block] = []
    unmeasured: list[Sequence[Entry] | str] = []
    headers = ["claim", "published", *(subject.label or "here" for subject in judged)]
    for (author, title), claims in articles.items():
        rows = [
            [
                Entry(claim.statement, claim.id),
                Entry(claim.published),
                *(_entry(subject, own.get(claim.id)) for subject, own in judged.items()),
            ]
            for claim in claims.values()
        ]
        measured = [row for row in rows if {entry.tag for entry in row} - {"", "not-measured"}]
        if rest := [row for row in rows if row not in measured]:
            unmeasured += [author, *rest]
        if measured:
            hardware = Text(f"Published for: {next(iter(claims.values())).hardware}", "note")
            table = Table(headers, measured, prose=True)
            blocks.append(Fold(f"{author}, “{title}”", [hardware, table], open=True))
    if count := sum(not isinstance(row, str) for row in unmeasured):
        summary = f"{counted(count, 'claim')} not measured, and what each needs"
        blocks.append(Fold(summary, [Table(headers, unmeasured, prose=True)]))
    stance = "A verdict is about the machine measured here, and says nothing against the author's."
    tallies = [Text(prefixed(s.label, f"{claims_tally(s.claims)}.")) for s in judged]
    return Section(
        "claims", "Published claims", [Text(stance), *tallies, *blocks] if blocks else []
    )


def _entry(subject: Subject, claim: Judgement | None) -> Entry:
    if claim is None:
        return Entry()
    shown = [name for name in claim.evidence if subject.summary.select(name)]
    links = [(name, experiment_anchor(name)) for name in shown]
    return Entry(claim.measured, claim.reason, claim.verdict, links=tuple(links))
