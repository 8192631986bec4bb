"""Answers for each environment: does it matter here, and for which cells?"""

import math
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence

from bytelab_analysis.document.blocks import Headline, experiment_anchor
from bytelab_analysis.report.subjects import Column, Subject
from bytelab_analysis.results.metrics import METRICS
from bytelab_analysis.revisions.gate import cell_label
from bytelab_analysis.summary import Comparison, Result
from bytelab_analysis.units import format_percent
from bytelab_analysis.wording.figures import how_far
from bytelab_analysis.wording.ratios import ratio_and_verdict, ratio_of, verdict_of
from bytelab_analysis.wording.words import counted, listed, sentence

ANCHOR = "environments"
_NAMED = 3  # experiments or cells, on each side
_NO_EFFECT = "not affected"


def has_moved(comparison: Comparison) -> bool:
    return comparison.verdict in ("faster", "slower")


def gap(comparison: Comparison) -> float:
    return abs(math.log(comparison.ratio.median))


def tally(comparisons: Sequence[Comparison]) -> list[str]:
    """`2 slower`, `30 same`, `4 not affected`"""
    seen = Counter(map(_outcome, comparisons))
    order = ("faster", "slower", "better", "worse", "same", "undecided", "not judged", _NO_EFFECT)
    return [f"{seen[word]:,} {word}" for word in order if seen[word]]


def _outcome(comparison: Comparison) -> str:
    if comparison.unaffected:
        return _NO_EFFECT
    if comparison.note:
        return "not judged"
    words = {} if comparison.metric.is_speed else {"faster": "better", "slower": "worse"}
    return (words | {"inconclusive": "undecided"}).get(comparison.verdict, comparison.verdict)


def span(comparisons: Sequence[Comparison]) -> str:
    """`0.50x to 1.20x`; nothing where the ratios are of unlike metrics."""
    shown = [c for c in comparisons if ratio_of(c) and not c.unaffected]
    if len({c.metric for c in shown}) != 1:
        return ""
    shown.sort(key=lambda c: c.ratio.median, reverse=not shown[0].metric.is_speed)
    ends = (ratio.figure for c in (shown[0], shown[-1]) if (ratio := ratio_of(c)))
    return " to ".join(dict.fromkeys(ends))


def environment_headlines(subject: Subject) -> Iterator[Headline]:
    """One for each environment but the first, on each kernel. The missing ones get none."""
    for first, *others in subject.by_kernel:
        for column in others:
            if not column.is_missing:
                yield _headline(subject, column, first)


def _headline(subject: Subject, column: Column, first: Column) -> Headline:
    topic = f"{column.environment} against {first.environment}"
    topic += f", on {column.kernel}" if column.kernel else ""
    results = [r for r in subject.summary.results if r.target == column.target]
    found = [*filter(None, map(column.against_first_environment, results))]
    healthy = {
        (r.experiment, r.name)
        for r in subject.summary.results
        if r.target == first.target and r.status == "ok"
    }
    failed = (r for r in results if r.status in ("failed", "timeout"))
    if broken := [_name(subject, r) for r in failed if (r.experiment, r.name) in healthy]:
        text = " ".join(
            [f"Failed only here: {listed(broken, _NAMED)}.", *_sentences(subject, found)]
        )
        return Headline(f"{len(broken):,} failed", text, "problems", topic)
    if not found:
        text = "No cell was measured in both."
        if first.is_missing:
            text = f"Nothing was compared, as {first.environment} is missing."
        return Headline("no verdict", text, "problems", topic)
    anchor = experiment_anchor(max(found, key=gap).candidate.experiment)
    figure, scope = _figure(found)
    sentences = [*_sentences(subject, found), _memory(found)]
    return Headline(figure, " ".join(filter(None, sentences)), anchor, topic, interval=scope)


def _figure(found: Sequence[Comparison]) -> tuple[str, str]:
    """The answer in a word or two, and what it holds for."""
    affected = [c for c in found if not c.unaffected]
    if moved := [*filter(has_moved, affected)]:
        words = {verdict_of(c) for c in moved}
        figure = "mixed" if len(words) > 1 else f"{span(moved)} {words.pop()}".strip()
        if found[1:] or not (ratio := ratio_of(found[0])):
            return figure, f"in {len(moved):,} of {counted(len(found), 'cell')}"
        return figure, f"{'spread' if found[0].metric.counted else '95% CI'} {ratio.interval}"
    if not affected:
        return "no verdict", verdict_of(found[0])
    if not (same := sum(c.verdict == "same" for c in affected)):
        return "no verdict", ""
    within = f"within {format_percent(found[0].rule.margin)}"
    if same < len(affected):
        return "no gap found", f"{same:,} of {len(affected):,} {within}"
    return "no difference", within


def _sentences(subject: Subject, found: Sequence[Comparison]) -> Iterator[str]:
    if not found[1:]:
        yield from (_alone(subject, only) for only in found)
        return
    yield f"{listed(tally(found), 8)}, of {counted(len(found), 'cell')}."
    sides: dict[str, list[Comparison]] = defaultdict(list)
    for each in sorted(filter(has_moved, found), key=gap, reverse=True):
        sides[verdict_of(each) + _in_metric(each)].append(each)
    for word, moved in sides.items():
        yield sentence(f"{word}: {_places(subject, moved)}")


def _alone(subject: Subject, found: Comparison) -> str:
    name = _name(subject, found.candidate)
    if found.unaffected:
        return f"{name} is {_NO_EFFECT}."
    answer = f"{ratio_and_verdict(found)}{_in_metric(found)} for {name}"
    return f"{answer}; {more}." if (more := how_far(found)) else f"{answer}."


def _in_metric(found: Comparison) -> str:
    return "" if found.metric.is_speed else f" {found.metric.label}"


def _name(subject: Subject, result: Result) -> str:
    if subject.experiments[1:]:
        return cell_label(result.experiment, result.name)
    return f"“{result.short_name}”"


def _places(subject: Subject, moved: Sequence[Comparison]) -> str:
    """Names the cells, widest gap first. Each experiment gives one before any gives two."""
    seen: Counter[str] = Counter()
    ranks = {}
    for each in moved:
        seen[each.candidate.experiment] += 1
        ranks[id(each)] = seen[each.candidate.experiment]
    named = sorted(moved, key=lambda each: ranks[id(each)])[:_NAMED]
    parts = [
        _name(subject, each.candidate) + (f" ({ratio.figure})" if (ratio := ratio_of(each)) else "")
        for each in sorted(named, key=gap, reverse=True)
    ]
    return listed([*parts, *([f"{rest:,} more"] if (rest := len(moved[_NAMED:])) else [])])


def _memory(found: Sequence[Comparison]) -> str:
    """An allocator that is no faster may still hold far more memory."""
    peak = METRICS["peak_rss_bytes"]
    peaks = (each.by(peak) for each in found if each.metric != peak)
    if not (moved := [each for each in peaks if each and has_moved(each) and ratio_of(each)]):
        return ""
    where = f" in {counted(len(moved), 'cell')}" if found[1:] else ""
    return f"Peak memory is {span(moved)} as much{where}."
