"""Published claims, with this machine's figure beside the author's."""

import re
from collections import Counter, defaultdict
from collections.abc import Sequence

from bytelab_analysis.claims.judge import Judgement
from bytelab_analysis.document.blocks import (
    Block,
    Entry,
    Fold,
    Section,
    Table,
    Text,
    experiment_anchor,
    profile_anchor,
)
from bytelab_analysis.modes import COUNTED
from bytelab_analysis.report.entries import BY_ROUND, why_not_the_quotient
from bytelab_analysis.report.subjects import Subject
from bytelab_analysis.summary import compare
from bytelab_analysis.wording.words import counted, listed, prefixed

_VERDICTS = ("reproduced", "contradicted", "inconclusive", "not-measured")


def claims_tally(claims: Sequence[Judgement]) -> str:
    seen = Counter[str](claim.verdict for claim in claims)
    parts = [f"{seen[word]} {word.replace('-', ' ')}" for word in _VERDICTS if seen[word]]
    if smaller := sum(claim.size == "smaller" for claim in claims):
        parts[0] += f" ({smaller} of them much smaller than published)"
    return listed(parts)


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
    intro = [
        Text(prefixed(s.label, f"Of {counted(len(s.claims), 'claim')}: {claims_tally(s.claims)}."))
        for s in judged
    ]
    if any(claim.measured for subject in judged for claim in subject.claims):
        stance = "A verdict is about this machine, and says nothing against the author's."
        intro.insert(0, Text(f"Results from published articles were tried again here. {stance}"))
        if any(subject.modes != {COUNTED} for subject in judged):
            intro.append(Text(f"Brackets hold 95% intervals. {BY_ROUND}", "note"))
    blocks = [*intro, *blocks] if blocks else []
    return Section("claims", "Published claims", blocks)


def _names(subject: Subject, claim: Judgement) -> str:
    """Explains those parts of its cells' names that it prints."""
    labels = {experiment.name: experiment.labels for experiment in subject.experiments}
    printed = re.findall(r"[\w=-]+", claim.measured)
    named = dict.fromkeys(
        f"“{part}”: {labels[result.experiment][part]}"
        for case in subject.claimed.get(claim.id, [])
        for result in case
        for part in result.name.split(",")
        if part in printed and part in labels[result.experiment]
    )
    return f" {'; '.join(named)}." if named else ""


def _entry(subject: Subject, claim: Judgement | None) -> Entry:
    if claim is None:
        return Entry()
    shown = [name for name in claim.evidence if subject.summary.select(name)]
    links = [(name, experiment_anchor(name)) for name in shown]
    results = (result for case in subject.claimed.get(claim.id, []) for result in case)
    for result in results:
        cell = (result.planned or result).name
        if any(p.stacks.total for p in subject.profiles.select(result.experiment, cell)):
            links.append((f"profile of {cell}", profile_anchor(result.experiment, cell)))
    clash = " ".join(clash.reason for clash in subject.clashes if clash.claim == claim.id)
    reason = f"Why: {claim.reason}." if claim.measured else claim.reason
    cases = (
        compare(case[0], case[1]) for case in subject.claimed.get(claim.id, []) if len(case) == 2
    )
    if " against " in claim.measured:
        reason += why_not_the_quotient(*cases)
    reason += _names(subject, claim)
    return Entry(claim.measured, reason, claim.label, links=(*dict.fromkeys(links),), remark=clash)
