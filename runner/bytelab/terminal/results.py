"""The short account at the end of a run."""

import textwrap
from collections import defaultdict
from collections.abc import Sequence
from itertools import groupby

from bytelab.terminal.console import console, print_table
from bytelab_analysis.decisions.quality import judge_quality, load_sentences
from bytelab_analysis.decisions.questions import is_asked
from bytelab_analysis.files.text import printable
from bytelab_analysis.model import Experiment, spell
from bytelab_analysis.results.metrics import Metric
from bytelab_analysis.summary import Comparison, Result, Summary
from bytelab_analysis.wording.figures import (
    command_line,
    format_comparison,
    format_ratio,
    format_result,
    how_far,
    ratio_heading,
    result_label,
    shown_metric,
    shown_ratio,
)
from bytelab_analysis.wording.premises import premise_notes

# Of one experiment; the report has the rest.
_MAX_ROWS = 24
_BRIEF_ROWS = 8
_MAX_OPEN = 4


def print_results(summary: Summary, experiments: Sequence[Experiment], brief: bool = False) -> None:
    for experiment in experiments:
        _print_experiment(summary, experiment, _BRIEF_ROWS if brief else _MAX_ROWS)
    _print_problems(summary)
    print_notes(premise_notes(summary))


def print_notes(notes: Sequence[str]) -> None:
    for note in notes:
        print(printable(f"note: {note}"))


def print_quality(summary: Summary) -> None:
    """What the run could resolve, and what else was running."""
    timed = not summary.run.plan.counted
    load = load_sentences(summary.run.manifest.get("load", {})) if timed else []
    if sentences := [*judge_quality(summary).sentences, *load]:
        print(f"\n{textwrap.fill(' '.join(sentences), min(console().width, 100))}")


def _print_experiment(summary: Summary, experiment: Experiment, limit: int) -> None:
    results = [result for result in summary.select(experiment.name) if result.ok]
    if not results:
        return
    comparisons = [c for c in summary.comparisons if c.candidate.experiment == experiment.name]
    across = [c for c in comparisons if c.across_targets]
    against = {id(c.candidate): c for c in comparisons if c.kind == "baseline"}
    shown, metric = results[:limit], summary.metric(results[0])
    print()
    _print_main_table(experiment, shown, against, metric)
    if len(results) > limit:
        print(f"... and {len(results) - limit} more in the report")
    _print_further_metrics(summary, experiment, shown, against)
    for comparison in across[:limit]:
        sides = f"{result_label(comparison.candidate)} against {comparison.baseline.target}"
        print(printable(f"{sides}: {' '.join(format_comparison(comparison))}"))
    _print_open([*(against[id(r)] for r in shown if id(r) in against), *across[:limit]])
    if controls := [c for c in comparisons if c.kind == "control" and shown_ratio(c)]:
        middle = sorted(controls, key=lambda c: c.ratio.median)[len(controls) // 2]
        print(f"noise floor, the baseline against itself: {format_ratio(middle.ratio)}")
    if not all(comparison.paired for comparison in comparisons):
        print("unpaired: the commands did not take turns, so drift looks like a difference")
    asked = [c for c in comparisons if not c.doubts or is_asked(summary, c)]
    for note in dict.fromkeys(c.note for c in asked if c.note):
        print(printable(note))
    if (best := summary.winner(experiment.name)) and best.planned:
        print(printable(f"fastest here: {command_line(best.planned)}"))


def _print_main_table(
    experiment: Experiment, results: list[Result], against: dict[int, Comparison], metric: Metric
) -> None:
    rows: list[list[str]] = []
    indent = "  " if any(r.planned and r.planned.delivery for r in results) else ""
    for delivery, group in groupby(sorted(results, key=_delivery), _delivery):
        if indent:
            rows.append([delivery])
        rows += [
            [
                f"{indent}{result_label(result)}",
                *format_result(result, metric),
                *_judgement(against.get(id(result))),
                *(spell(result.facts.get(fact, "")) for fact in experiment.show),
            ]
            for result in group
        ]
    counted = shown_metric(results[0], metric).counted
    headers = [experiment.name, "median", "spread" if counted else "95% interval"]
    headers += [ratio_heading(metric), "", *experiment.show]
    print_table(headers, rows, numeric=(1, 2, 3, *range(5, len(headers))))


def _print_further_metrics(
    summary: Summary, experiment: Experiment, results: list[Result], against: dict[int, Comparison]
) -> None:
    """Side by side, each figure followed by its verdict against the baseline."""
    metrics = summary.further_metrics(experiment)
    if not metrics:
        return
    rows = []
    for result in results:
        row, main = [result_label(result)], against.get(id(result))
        for metric in metrics:
            ratio, verdict = _judgement(main.by(metric) if main else None)
            if main and main.doubts:
                verdict = ""
            elif ratio and verdict not in ("", "same", "inconclusive"):
                verdict = f"{verdict}: {ratio.split()[0]}"
            row += [format_result(result, metric)[0], verdict]
        rows.append(row)
    headers = ["", *(heading for metric in metrics for heading in (metric.label, ""))]
    print()
    print_table(headers, rows, numeric=range(1, len(headers), 2))


def _print_open(comparisons: list[Comparison]) -> None:
    for decided in (c for c in comparisons if c.verdict != "inconclusive" and how_far(c)):
        print(printable(f"{result_label(decided.candidate)}: {how_far(decided)}"))
    undecided = [c for c in comparisons if c.verdict == "inconclusive" and not c.note]
    for comparison in undecided[:_MAX_OPEN]:
        print(printable(f"open: {result_label(comparison.candidate)}: {how_far(comparison)}"))
    if len(undecided) > _MAX_OPEN:
        print(f"... and {len(undecided) - _MAX_OPEN} more are open")


def _delivery(result: Result) -> str:
    """Bytes that the reader never saw are kept apart from those it got."""
    delivery = result.planned.delivery if result.planned else ""
    return {"delivered": "delivered:", "discarded": "discarded unread:", "": "for scale:"}[delivery]


def _judgement(comparison: Comparison | None) -> tuple[str, str]:
    return format_comparison(comparison) if comparison else ("", "")


def _print_problems(summary: Summary) -> None:
    """One line a reason, however many cells it struck."""
    struck: dict[tuple[str, str], dict[str, None]] = defaultdict(dict)
    for sample in summary.run.samples:
        if sample.status != "ok":
            struck[sample.status, sample.reason][f"{sample.experiment} {sample.cell}"] = None
    if struck:
        print()
    for (status, reason), cells in sorted(struck.items()):
        more = f" and {len(cells) - 1} more" if len(cells) > 1 else ""
        print(printable(f"{status}: {next(iter(cells))}{more}: {reason}"))
