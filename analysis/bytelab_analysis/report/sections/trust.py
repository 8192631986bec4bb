"""How far a run can be trusted: what it could resolve, its noise, and how it was judged."""

import math
from collections.abc import Iterator, Sequence

from bytelab_analysis.decisions.quality import is_busy, judge_quality, load_sentences
from bytelab_analysis.decisions.questions import is_asked
from bytelab_analysis.document.blocks import (
    Block,
    Entry,
    Figure,
    Fold,
    Section,
    Table,
    Text,
    experiment_anchor,
)
from bytelab_analysis.document.charts.model import Chart, Lines, Point, Series
from bytelab_analysis.modes import COUNTED
from bytelab_analysis.report.entries import percent, ratio_entry, ratio_notes
from bytelab_analysis.report.subjects import Subject, all_columns
from bytelab_analysis.results.doubts import BLIND, NOT_EXERCISED
from bytelab_analysis.summary import Comparison
from bytelab_analysis.units import format_percent
from bytelab_analysis.wording.premises import premise_notes
from bytelab_analysis.wording.words import counted, prefixed

_MANY_OPEN = 0.2  # of the comparisons
_COUNTED = (
    "This run counted instructions in an emulated machine. Other programs cannot disturb the "
    "counts, but they are not speeds: caches, contention and waiting are not in them."
)
_COUNTED_DOUBTS = {
    BLIND: "Counts cannot judge {}, where something changed whose cost they cannot see.",
    NOT_EXERCISED: "{} ran none of the patch, and got no verdict.",
}
# These stop at their own question, so the number of comparisons with a verdict would mislead.
_QUESTIONS = {
    "gate": "A gate asks only whether head is worse by more than {margin}. So a cell can pass and "
    "yet be inconclusive in the tables below, which also ask whether head is better.",
    "bisect": "A bisection asks only where a change of more than {margin} came in. The tables "
    "below have its last measurement, in which other comparisons may be left open.",
}
_METHODS = {
    "fixed": "The number of rounds was fixed beforehand. A figure is their median, and the range "
    "beside it is its exact 95% interval, which assumes no distribution.",
    "sequential": "Comparisons that were still open got more rounds, until the time was spent. A "
    "figure is the median of its rounds, and the range beside it is a 95% interval that assumes "
    "no distribution and holds whenever the sampling stops.",
    "spread": "A count is the median of its rounds, which differ only in where they start. The "
    "range beside it runs from the least to the greatest.",
}


def trust_section(subjects: Sequence[Subject]) -> Section:
    blocks = []
    for subject in subjects:
        if text := " ".join(_trust(subject)):
            busy = _is_timed(subject) and is_busy(subject.run.manifest.get("load", {}))
            links = (
                [("More on the noise", "noise")] if subject.controls and _is_timed(subject) else []
            )
            blocks.append(Text(prefixed(subject.label, text), "warning" if busy else "", links))
        blocks += [
            Text(prefixed(subject.label, note), "note") for note in premise_notes(subject.summary)
        ]
    return Section("trust", f"How far to trust {'them' if subjects[1:] else 'this run'}", blocks)


def _is_timed(subject: Subject) -> bool:
    return any(mode.real_time for mode in subject.modes)


def _trust(subject: Subject) -> Iterator[str]:
    quality = judge_quality(subject.summary)
    if COUNTED in subject.modes:
        yield _COUNTED
    margin, load = format_percent(quality.margin), subject.run.manifest.get("load", {})
    if question := _QUESTIONS.get(subject.run.plan.kind):
        yield question.format(margin=margin)
        yield from load_sentences(load) if _is_timed(subject) else []
        return
    summary = subject.summary
    doubted = [c for c in summary.comparisons if c.doubts and is_asked(summary, c)]
    if count := sum(bool(result.unaffected) for result in summary.results):
        yield f"{counted(count, 'result')} that the environment did not affect got no verdict."
    for name, sentence in _COUNTED_DOUBTS.items():
        if count := sum(c.has_doubt(name) for c in doubted):
            yield sentence.format(counted(count, "cell"))
    if count := sum(not (c.doubts[0].name in _COUNTED_DOUBTS or c.unaffected) for c in doubted):
        yield f"A premise failed in {counted(count, 'comparison')}, which got no verdict."
    if quality.comparisons:
        decided = quality.comparisons - quality.inconclusive
        rest = (
            ", and the rest are too uncertain to call" if 0 < decided < quality.comparisons else ""
        )
        whole = counted(quality.comparisons, "other comparison" if doubted else "comparison")
        yield f"{decided:,} of {whole} got a verdict{rest}."
        yield f"A difference under {margin} counts as none."
    if not _is_timed(subject):
        return
    if quality.typical_gap and quality.worst_tenth_gap:
        typical, worst = map(format_percent, (quality.typical_gap, quality.worst_tenth_gap))
        tenth = f", or {worst} in the noisiest tenth" if quality.comparisons >= 10 else ""
        yield f"Noise could hide a real gap of up to {typical} in a typical comparison{tenth}."
    if quality.controls:
        false = quality.false_alarms
        yield (
            f"{counted(quality.controls, 'comparison')} of a command with itself gave "
            f"{counted(false, 'false alarm') if false else 'no false alarm'}."
        )
    if subject.run.plan.trials:
        yield from load_sentences(load) or ["What else was running was not recorded."]
    if quality.inconclusive > _MANY_OPEN * quality.comparisons and subject.run.plan.trials:
        idle = "on an idle machine, " if is_busy(load) or not load else ""
        yield f"To settle more, run again {idle}with a larger --budget."


def _gap(comparison: Comparison) -> float:
    """How far apart the two sides were, whichever was faster: 0.03 for 3%."""
    return math.expm1(abs(math.log(comparison.ratio.median)))


def noise_sentence(controls: Sequence[Comparison]) -> str:
    gaps, worst = sorted(map(_gap, controls)), max(controls, key=_gap).candidate
    if len(controls) == 1:
        return f"The baseline and its control were {percent(gaps[0])} apart."
    return (
        f"The {len(controls):,} controls were typically {percent(gaps[len(gaps) // 2])} from their "
        f"baselines, and {percent(gaps[-1])} at worst ({worst.experiment} {worst.name})."
    )


def noise_section(subjects: Sequence[Subject]) -> Section:
    blocks: list[Block] = []
    for number, column in enumerate(all_columns(subjects)):
        found = [c for (on, _), c in column.subject.controls.items() if on == column.target]
        if not (controls := [control for each in found for control in each]):
            continue
        text = noise_sentence(controls)
        if unsure := sum(c.verdict == "inconclusive" and not c.note for c in controls):
            text += f" {unsure:,} are inconclusive: no difference was found, nor ruled out."
        blocks.append(Text(prefixed(column.label, text)))
        if len(controls) > 2:
            blocks.append(Figure(f"noise--floor{number or ''}", _noise_chart(controls)))
        worst = [max(each, key=_gap) for each in found]
        rows = [
            [Entry(r.name, links=[(r.experiment, experiment_anchor(r.experiment))]), ratio_entry(c)]
            for c, r in ((control, control.candidate) for control in worst)
        ]
        table = Table(["cell", "control against baseline"], rows)
        blocks.append(Fold("The worst control of each experiment", [table, *ratio_notes(worst)]))
    return Section("noise", "The noise", blocks)


def _noise_chart(controls: Sequence[Comparison]) -> Chart:
    ordered = sorted(controls, key=lambda control: control.ratio.median)
    series = Series("s0", [Point(n, c.ratio) for n, c in enumerate(ordered)], joined=False)
    edge = 1 + controls[0].rule.margin
    reach = max(edge**2, 1.05 * (1 + max(map(_gap, controls))))
    panel = Lines("", [series], "", "ratio", (1 / reach, reach), margin=(1 / edge, edge))
    caption = "Every control, with its interval, cut off at the edges. The band is the margin."
    return Chart("Each baseline against itself", caption, [panel])


def method_section(subjects: Sequence[Subject]) -> Section:
    own = [subject for subject in subjects if subject.run.plan.trials]  # not imported
    texts = [_METHODS[result.rule.method] for s in own for result in s.summary.results]
    if not texts:
        return Section("method", "", [])
    texts += [
        "No outlier is dropped. A ratio of speeds is above 1x for the faster side, also where "
        "times are shown. A ratio of anything else is that of its amounts.",
        "Every size and speed is binary: a GiB is 1,073,741,824 bytes.",
    ]
    return Section("method", "How it was measured", [*map(Text, dict.fromkeys(texts))])
