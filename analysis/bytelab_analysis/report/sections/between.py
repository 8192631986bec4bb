"""Runs or kernels against the first: who wins each family, and what else differs."""

import math
import statistics
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence

from bytelab_analysis.compare import CAVEAT
from bytelab_analysis.decisions.quality import describe_load
from bytelab_analysis.document.blocks import (
    Block,
    Entry,
    Headline,
    Headlines,
    Section,
    Table,
    Text,
    slug,
)
from bytelab_analysis.report.subjects import Column, Subject, all_columns, machines
from bytelab_analysis.results.doubts import BLIND
from bytelab_analysis.results.metrics import SPEED
from bytelab_analysis.rundir.differences import spell_setting
from bytelab_analysis.stats import Estimate
from bytelab_analysis.summary import Comparison
from bytelab_analysis.wording.ratios import (
    ratio_and_verdict,
    ratio_of,
    spell_ratio,
    verdict_of,
    verdict_word,
)
from bytelab_analysis.wording.words import counted, listed, sentence

_ONE_SIDED = 3  # a winner has at least this many wins for each loss
_FEWEST_WINS = 0.25  # of the comparisons
# The recorded facts that can change a figure, by their keys' beginnings.
_COULD_MATTER = {
    "CPU": ("cpu.model", "cpu.microcode"),
    "CPU features": ("cpu.flags",),
    "caches": ("cpu.caches.",),
    "CPUs": ("cpu.topology.",),
    "clock": ("governor", "boost"),
    "kernel": ("kernel.release", "kernel.config.", "kernel.psi"),
    "huge pages": ("thp.",),
    "C library": ("libc", "glibc_tunables"),
    "runs in": ("accel", "hypervisor", "seccomp"),
    "largest pipe": ("pipe_max_size",),
}


def between_section(subjects: Sequence[Subject]) -> Section:
    if subjects[0].run.plan.kind in ("gate", "bisect") or not (rivals := all_columns(subjects)[1:]):
        return Section("between", "", [])
    blocks: list[Block] = []
    if winners := [headline for column in rivals for headline in _families(column)]:
        note = "A figure is the middle ratio of the family's experiments, and has no interval."
        if all(column.subject.run.plan.counted for column in rivals):
            note = "A figure spans the cells that changed. Counts are work done, and not time."
        blocks += [
            Headlines(winners),
            Text(f"{note} {CAVEAT}" if subjects[1:] else note, "note"),
        ]
    elif subjects[1:]:
        blocks.append(Text("These runs have no measurement in common that can be judged."))
    if claims := _claims(subjects):
        blocks.append(Section("claims-differing", "Published claims that differ", [claims]))
    if facts := _machines(machines(subjects)):
        blocks.append(Section("differences", "Differences that could matter", [facts]))
    return Section("between", "Who wins", blocks)


def _families(column: Column) -> Iterator[Headline]:
    subject = column.subject
    families: dict[str, list[Comparison]] = defaultdict(list)
    for experiment in subject.experiments:
        found = map(column.across, column.results(experiment.name))
        families[experiment.family] += [each for each in found if each and _is_told(each)]
    other = subject.first.label if subject.first else ""
    if base := subject.summary.base_targets.get(column.target):
        other = Column(subject, base).label
    for family, comparisons in families.items():
        if comparisons:
            tell = _counted_family if all(c.metric.counted for c in comparisons) else _family
            yield tell(family, comparisons, column.label, other)


def _is_told(comparison: Comparison) -> bool:
    """A counted cell's doubt may be all that a patch has to show."""
    has_own_doubt = bool(comparison.doubts) and not comparison.unaffected
    return not comparison.note or (has_own_doubt and comparison.metric.counted)


def _counted_family(
    family: str, comparisons: Sequence[Comparison], ours: str, theirs: str
) -> Headline:
    """Counts are exact, so a middle ratio would hide what is known of each cell."""
    words = {"faster": "less work", "slower": "more work", "same": "the same work"}
    seen = Counter(words.get(c.verdict) or verdict_of(c) for c in comparisons)
    tally = listed([f"{word} in {n:,}" for word, n in seen.items() if word in words.values()])
    text = f"Against {theirs}, {ours} does {tally} of {counted(len(comparisons), 'cell')}."
    sentences = [text if tally else f"No cell has a verdict on {ours} against {theirs}."]
    sentences.append(_widest_gap(comparisons, ours))
    if rest := [f"{word} ({n:,})" for word, n in seen.items() if word not in words.values()]:
        sentences.append(f"Not judged: {', '.join(rest).replace('doubt: ', '')}.")
    blind = next((c for c in comparisons if c.has_doubt(BLIND)), None)
    if blind:
        cell = f"{blind.candidate.experiment} at “{blind.candidate.name}”"
        sentences.append(f"In {cell}, {blind.doubts[0].sentence}.")
    figure, scope = _span([c for c in comparisons if c.verdict in ("faster", "slower")])
    if not figure:
        doubted = blind or next((c for c in comparisons if c.doubts and not tally), None)
        figure = "no change" if tally and not blind else "no verdict"
        scope = verdict_of(doubted) if doubted else ""
    topic = f"The {family} experiments" if family else ""
    advice = sentence(blind.doubts[0].remedy).removesuffix(".") if blind else ""
    text = " ".join(filter(None, sentences))
    return Headline(figure, text, f"family-{slug(family)}", topic, advice, scope)


def _span(changed: Sequence[Comparison]) -> tuple[str, str]:
    """`1.02x to 4.22x`, and the count that it is in."""
    if not changed:
        return "", ""
    metrics = dict.fromkeys(each.metric.label for each in changed)
    scope = f"in {listed([*metrics])}"
    words = {verdict_of(each) for each in changed}
    word = "" if len(words) > 1 else words.pop()
    ratios = [ratio_of(each) for each in sorted(changed, key=lambda each: -each.ratio.median)]
    if len(metrics) == 1 and (least := ratios[0]) and (most := ratios[-1]):
        return f"{' to '.join(dict.fromkeys([least.figure, most.figure]))} {word}".strip(), scope
    return f"{word} work" if word else "mixed", scope


def _family(family: str, comparisons: Sequence[Comparison], ours: str, theirs: str) -> Headline:
    """Every figure is `ours` over `theirs`, as in the tables, whichever of them wins."""
    seen = Counter[str](each.verdict for each in comparisons)
    timed = all(each.metric.is_speed for each in comparisons)
    good, bad = ("faster", "slower") if timed else ("better", "worse")
    counts = {good: seen["faster"], bad: seen["slower"], "the same": seen["same"]}
    counts["too noisy to call"] = seen["inconclusive"]
    tally = listed([f"{word} in {count:,}" for word, count in counts.items() if count])
    widest = _widest_gap(comparisons, ours)
    text = f"Of {counted(len(comparisons), 'measurement')}, {ours} is {tally}. {widest}".strip()
    text = widest if widest and not comparisons[1:] else text

    gain, margin = _middle_gain(comparisons), comparisons[0].rule.margin
    verdict, other = ("faster", "slower") if gain > 1 else ("slower", "faster")
    wins = seen[verdict] >= max(_ONE_SIDED * seen[other], _FEWEST_WINS * len(comparisons))
    if wins and max(gain, 1 / gain) > 1 + margin:
        metric, word = SPEED, good if gain > 1 else bad  # of mixed metrics, only the gain is known
        if len({each.metric for each in comparisons}) == 1:
            metric = comparisons[0].metric
            word = verdict_word(verdict, metric)
        figure = f"{spell_ratio(Estimate(gain, None, None, 0), metric).figure} {word}"
        lead = f"{ours} {'beats' if gain > 1 else 'loses to'} {theirs}"
        scope = "typically" if metric.is_speed else f"in {metric.label}"
    else:
        figure = "mixed" if seen["faster"] and seen["slower"] else "no winner"
        lead, scope = "Neither wins overall", ""
    topic = f"The {family} experiments" if family else ""
    return Headline(figure, f"{lead}. {text}", f"family-{slug(family)}", topic, interval=scope)


def _middle_gain(comparisons: Sequence[Comparison]) -> float:
    """Each experiment counts once, or a long sweep would decide the figure."""
    logs = defaultdict(list)
    for each in comparisons:
        if ratio_of(each):
            logs[each.candidate.experiment].append(math.log(each.ratio.median))
    return math.exp(statistics.median(map(statistics.median, logs.values()))) if logs else 1


def _widest_gap(comparisons: Sequence[Comparison], ours: str) -> str:
    clear = [c for c in comparisons if c.verdict in ("faster", "slower") and ratio_of(c)]
    if not clear:
        return ""
    top = max(clear, key=lambda each: abs(math.log(each.ratio.median)))
    whose = f"{ours} is" if top.metric.is_speed else f"{ours} has, in {top.metric.label},"
    return (
        f"The {'widest gap' if clear[1:] else 'gap'} is in {top.candidate.experiment} at "
        f"“{top.candidate.name}”, where {whose} {ratio_and_verdict(top)}."
    )


def _claims(subjects: Sequence[Subject]) -> Table | None:
    """The claims that one run reproduces and another contradicts."""
    judged = [{claim.id: claim for claim in subject.claims} for subject in subjects]
    rows = []
    for name, claim in {name: c for own in judged for name, c in own.items()}.items():
        found = [own.get(name) for own in judged]
        if {"reproduced", "contradicted"} <= {each.verdict for each in found if each}:
            verdicts = [Entry(tag=each.label if each else "") for each in found]
            rows.append([Entry(claim.statement, name), *verdicts])
    return Table(["claim", *(s.label for s in subjects)], rows, prose=True) if rows else None


def _machines(columns: Sequence[Column]) -> Table | None:
    columns = [column for column in columns if "cpu.model" in column.facts]
    keys = dict.fromkeys(key for column in columns for key in column.facts)
    differing = [k for k in keys if len({spell_setting(c.facts.get(k)) for c in columns}) > 1]
    texts = {
        title: [", ".join(_spelt(key, column, starts) for key in own) for column in columns]
        for title, starts in _COULD_MATTER.items()
        if (own := [key for key in differing if key.startswith(starts)])
    }
    if flaws := [key for key in differing if key.startswith("mitigations.")]:
        both = [key for key in flaws if all(_is_mitigated(c, key) for c in columns)]
        names = {k: k.partition(".")[2] for k in flaws}
        names |= {key: f"{names[key]} (in its own way)" for key in both}
        texts["mitigations that differ"] = [
            listed([names[key] for key in flaws if _is_mitigated(c, key)], 12) or "none"
            for c in columns
        ]
    loads = [describe_load(column.subject.run.manifest.get("load", {})) for column in columns]
    if len(set(loads)) > 1:
        texts["load"] = loads
    rows = [[Entry(title), *map(Entry, values)] for title, values in texts.items()]
    return Table(["", *(c.machine_label for c in columns)], rows, prose=True) if rows else None


def _is_mitigated(column: Column, key: str) -> bool:
    return str(column.facts.get(key)).startswith("Mitigation")


def _spelt(key: str, column: Column, starts: tuple[str, ...]) -> str:
    name = "" if key == starts[0] else key.rpartition(".")[2].replace("_", " ")
    return f"{name} {spell_setting(column.facts.get(key))}".strip()


def program_warnings(subjects: Sequence[Subject]) -> Iterator[str]:
    for subject in subjects[1:]:
        assert subject.against_first
        changed = [
            key.removeprefix("programs.")
            for key, old, new in subject.against_first.differences
            if key.startswith(("programs.", "command of ")) and old and new
        ]
        if changed:
            yield (
                f"{subject.label} did not run the same programs as {subjects[0].label}, so a gap "
                f"may come from the programs and not the machine. "
                f"These differ: {listed(changed, 4)}."
            )
