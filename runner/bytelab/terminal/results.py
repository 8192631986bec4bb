"""The short account at the end of a run."""

from collections import defaultdict
from collections.abc import Sequence
from itertools import groupby

from bytelab.terminal.console import print_table
from bytelab_analysis.figures import command_line, format_ratio, format_result, result_label
from bytelab_analysis.model import Experiment, spell
from bytelab_analysis.summary import Comparison, Result, Summary
from bytelab_analysis.text import printable

# Of one experiment; the report has the rest.
_MAX_ROWS = 24
_BRIEF_ROWS = 8


def print_results(summary: Summary, experiments: Sequence[Experiment], brief: bool = False) -> None:
    for experiment in experiments:
        _print_experiment(summary, experiment, _BRIEF_ROWS if brief else _MAX_ROWS)
    _print_problems(summary)


def _print_experiment(summary: Summary, experiment: Experiment, limit: int) -> None:
    results = [result for result in summary.select(experiment.name) if result.ok]
    if not results:
        return
    comparisons = [c for c in summary.comparisons if c.candidate.experiment == experiment.name]
    against = {id(c.candidate): c for c in comparisons if c.kind == "baseline"}
    rows: list[list[str]] = []
    indent = "  " if any(r.planned and r.planned.delivery for r in results) else ""
    for delivery, group in groupby(sorted(results[:limit], key=_delivery), _delivery):
        if indent:
            rows.append([delivery])
        rows += [
            [
                f"{indent}{result_label(result)}",
                *format_result(result, experiment.metric),
                *_judgement(against.get(id(result))),
                *(spell(result.facts.get(fact, "")) for fact in experiment.show),
            ]
            for result in group
        ]
    print()
    headers = [experiment.name, "median", "95% interval", "speed ratio", "", *experiment.show]
    print_table(headers, rows, numeric=(1, 2, 3, *range(5, len(headers))))
    if len(results) > limit:
        print(f"... and {len(results) - limit} more in the report")
    for comparison in [c for c in comparisons if c.kind == "kernel"][:limit]:
        sides = f"{result_label(comparison.candidate)} against {comparison.baseline.target}"
        print(printable(f"{sides}: {' '.join(_judgement(comparison))}"))
    if controls := [c for c in comparisons if c.kind == "control"]:
        middle = sorted(controls, key=lambda c: c.ratio.median)[len(controls) // 2]
        print(f"noise floor, the baseline against itself: {format_ratio(middle.ratio)}")
    if not all(comparison.paired for comparison in comparisons):
        print("unpaired: the commands did not take turns, so drift looks like a difference")
    for note in dict.fromkeys(c.note for c in comparisons if c.note):
        print(note)
    if (best := summary.winner(experiment.name)) and best.planned:
        print(printable(f"fastest here: {command_line(best.planned)}"))


def _delivery(result: Result) -> str:
    """Bytes that the reader never saw are kept apart from those it got."""
    delivery = result.planned.delivery if result.planned else ""
    return {"delivered": "delivered:", "discarded": "discarded unread:", "": "for scale:"}[delivery]


def _judgement(comparison: Comparison | None) -> tuple[str, str]:
    if comparison is None:
        return "", ""
    return format_ratio(comparison.ratio), "" if comparison.note else comparison.verdict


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
