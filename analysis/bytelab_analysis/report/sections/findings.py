"""The opening sentences, computed from the results."""

import math
from collections import Counter
from collections.abc import Iterator, Sequence

from bytelab_analysis.compare import CAVEAT, Change
from bytelab_analysis.figures import format_ratio, format_result
from bytelab_analysis.model import Experiment
from bytelab_analysis.report.document import (
    Block,
    Finding,
    Findings,
    Fold,
    Section,
    Text,
    counted,
    experiment_anchor,
    listed,
)
from bytelab_analysis.report.entries import percent
from bytelab_analysis.report.grouping import group_of
from bytelab_analysis.report.sections.claims import claims_tally
from bytelab_analysis.report.sections.flamegraphs import profile_label
from bytelab_analysis.report.sections.machine import gap, noise_floor, noise_sentence, typical
from bytelab_analysis.report.subjects import Column, Subject
from bytelab_analysis.summary import Comparison, Result
from bytelab_analysis.units import format_number

_MAX_EXPERIMENTS = 5
_WORDS = {
    "faster": "{ratio} as fast as {other}",
    "slower": "slower than {other}, at {ratio} its speed",
    "same": "as fast as {other}",
    "inconclusive": "not clearly different from {other}, at {ratio}",
}


def findings_section(subjects: Sequence[Subject]) -> Section:
    blocks: list[Block] = []
    if between := [found for subject in subjects for found in _against_first(subject)]:
        blocks += [Findings(between), Text(CAVEAT, "note")]
    for subject in subjects:
        if found := list(_findings(subject)):
            own, shown = Findings(found), len(subjects) == 2 or subject.first is None
            blocks.append(Fold(subject.label, [own], shown) if subject.label else own)
    return Section("findings", "Findings", blocks)


def _findings(subject: Subject) -> Iterator[Finding]:
    first, *other_kernels = subject.columns
    yield from _failures(subject)
    measured = [e for e in subject.experiments if _healthy(first, e)]
    for experiment in ([e for e in measured if e.headline] or measured)[:_MAX_EXPERIMENTS]:
        yield _experiment(first, experiment)
    for column in other_kernels:
        yield from _kernel(column, first)
    yield from _cliffs(subject)
    yield from _profile(subject)
    if decided := [c for c in subject.claims if c.verdict in ("reproduced", "contradicted")]:
        against = [claim.id for claim in decided if claim.verdict == "contradicted"]
        sentence = f"{claims_tally(subject.claims)}."
        sentence += f" Contradicted here: {listed(against)}." if against else ""
        figure = f"{len(decided) - len(against)} of {len(decided)} hold"
        yield Finding(figure, sentence, "claims", "Published claims that this run decides")
    if controls := noise_floor(first):
        yield Finding(
            f"{percent(gap(typical(controls)))} noise",
            noise_sentence(controls),
            "noise",
            "How far to trust it",
        )


def _healthy(column: Column, experiment: Experiment) -> list[Result]:
    results = column.results(experiment.name)
    return [r for r in results if r.status == "ok" and group_of(r) != "reference"]


def _speed(result: Result) -> float:
    assert result.time
    return result.throughput.median if result.throughput else 1e9 / result.time.median


def _experiment(column: Column, experiment: Experiment) -> Finding:
    def figure(result: Result) -> str:
        return format_result(result, experiment.metric)[0]

    results, subject = _healthy(column, experiment), column.subject
    title, anchor = experiment.title or experiment.name, experiment_anchor(experiment.name)
    if results[0].accel == "tcg":
        return Finding("emulated", "It ran, but its timings get no verdict.", anchor, title)
    best, worst = max(results, key=_speed), min(results, key=_speed)
    if len(results) == 1:
        return Finding(figure(best), f"The one result is that of “{best.name}”.", anchor, title)
    if experiment.x:
        ends = f"from {figure(worst)} for “{worst.name}” to {figure(best)} for “{best.name}”"
        return Finding(figure(best), f"Medians range {ends}.", anchor, title)

    if (gain := subject.against(best, "baseline")) is not None:
        text = f"“{best.name}” is {_in_words(gain)}."
    elif (loss := subject.against(worst, "baseline")) is not None:
        text = f"“{best.name}” has the best median, and “{worst.name}” is {_in_words(loss)}."
    else:
        text = f"“{best.name}” has the best median."
    if group_of(best) == "discarded":
        text += " Its bytes are discarded unread"
        if delivered := [result for result in results if group_of(result) == "delivered"]:
            text += f"; a reader that gets them reaches {figure(max(delivered, key=_speed))}"
        text += "."
    return Finding(figure(best), text, anchor, title)


def _in_words(comparison: Comparison) -> str:
    ratio, other = format_ratio(comparison.ratio), f"“{comparison.baseline.name}”"
    if comparison.note:
        return f"at {format_number(comparison.ratio.median)}x the speed of {other}, with no verdict"
    return _WORDS[comparison.verdict].format(ratio=ratio, other=other)


def _largest(changes: Sequence[Comparison | Change]) -> tuple[str, str, str]:
    """The figure, sentence and anchor for the largest change that has a verdict."""
    clear = [change for change in changes if change.verdict in ("faster", "slower")]
    if not clear:
        return "no verdict" if all(c.note for c in changes) else "no clear change", "", "method"
    top = max(clear, key=lambda change: abs(math.log(change.ratio.median)))
    cell = f"{top.candidate.experiment} {top.candidate.name}"
    sentence = f" The largest change is {cell}, at {format_ratio(top.ratio)}."
    return f"{len(clear):,} changed", sentence, experiment_anchor(top.candidate.experiment)


def _kernel(column: Column, first: Column) -> Iterator[Finding]:
    comparisons = column.subject.summary.comparisons
    own = [c for c in comparisons if c.kind == "kernel" and c.candidate.target == column.target]
    if own:
        seen = Counter("without a verdict" if c.note else c.verdict for c in own)
        tally = listed([f"{count:,} {word}" for word, count in sorted(seen.items())])
        figure, largest, anchor = _largest(own)
        text = f"Cells on {column.target} against {first.target}, each judged alone: {tally}."
        yield Finding(figure, text + largest, anchor)


def _against_first(subject: Subject) -> Iterator[Finding]:
    if subject.first and (found := subject.against_first) and (found.judged or found.broken):
        figure, largest, anchor = _largest(found.changes)
        text = f"Cells of {subject.label} against {subject.first.label}: {found.tally}."
        yield Finding(figure, text + largest, anchor)


def _cliffs(subject: Subject) -> Iterator[Finding]:
    if not (found := subject.cliffs) or not (found.screened or found.cliffs):
        return
    if not found.cliffs:
        yield Finding("no cliff", f"None was confirmed in {listed(found.screened, 9)}.", "cliffs")
        return
    worst = max(found.cliffs, key=lambda cliff: cliff.slowdown)
    slowdown = f"{format_number(worst.slowdown)}x"
    text = f"{worst.operation} is {slowdown} slower at {worst.where}."
    if others := [
        *dict.fromkeys(c.operation for c in found.cliffs if c.operation != worst.operation)
    ]:
        text += f" There are cliffs in {listed(others)} too."
    yield Finding(f"{slowdown} cliff", text, "cliffs", "Cliffs")


def _profile(subject: Subject) -> Iterator[Finding]:
    """Why the first cell that was profiled is as slow as it is."""
    profiles = (p for e in subject.experiments for p in subject.profiles.select(e.name))
    if not (profile := next(profiles, None)):
        return
    shares = [(share, name) for name, share in profile.stacks.categories.items() if name != "other"]
    if largest := [entry for entry in sorted(shares, reverse=True)[:4] if entry[0] >= 0.05]:
        parts = listed([f"{share:.0%} {name}" for share, name in largest])
        text = f"The CPU time of {profile_label(profile)} divides into {parts}."
        figure = f"{profile.stacks.kernel_share:.0%} kernel" if profile.kernel_frames else "profile"
        yield Finding(figure, text, "profiles", f"Where the time goes in {profile.experiment}")


def _failures(subject: Subject) -> Iterator[Finding]:
    failed = [sample for sample in subject.run.samples if sample.status in ("failed", "timeout")]
    if cells := {(sample.experiment, sample.cell) for sample in failed}:
        example = f"{failed[0].experiment} {failed[0].cell}: {failed[0].reason}"
        text = f"{counted(len(cells), 'cell')} failed or timed out. The first was {example}"
        yield Finding(f"{len(cells):,} failed", text, "problems")
