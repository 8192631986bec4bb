"""At most 40 lines of Markdown for a pull request: the verdict, the changes, what is undecided."""

import math
from collections import Counter
from collections.abc import Iterator, Sequence
from typing import TextIO

from bytelab_analysis.decisions.quality import is_busy
from bytelab_analysis.document.to_markdown import fenced, plain
from bytelab_analysis.revisions.bisection import Bisection, load_bisection, short
from bytelab_analysis.revisions.gate import UNFINISHED, GateOutcome, load_gate
from bytelab_analysis.revisions.machine import machine_in_words
from bytelab_analysis.rundir import Run
from bytelab_analysis.summary import Comparison, Result, Summary
from bytelab_analysis.wording.figures import format_result, how_far, result_label, shown_ratio
from bytelab_analysis.wording.premises import premise_notes
from bytelab_analysis.wording.words import counted, listed

# With every heading, blank line and "more" row, these make 40 lines at the most.
_CHANGED_ROWS = 10
_UNDECIDED_ROWS = 6
_PROBLEM_ROWS = 6
_MAX_TEXT = 400

Row = Sequence[str]


def write(run: Run, out: TextIO) -> None:
    if gate := load_gate(run):
        blocks = _gate(gate)
    elif bisection := load_bisection(run):
        blocks = _bisection(bisection)
    else:
        blocks = _any_run(Summary(run))
    out.write("\n\n".join(filter(None, [*blocks, _footnote(run)])) + "\n")


def _gate(gate: GateOutcome) -> Iterator[str]:
    yield f"### {_text(gate.headline)}"
    better = [cell for cell in reversed(gate.compared) if gate.improved(cell)]
    yield _text(f"{gate.sides}.")
    changed = [
        (c.label, c.figure, _word(c.outcome == "slower", c.metric, c.reason))
        for c in [*gate.having("slower"), *better]
    ]
    yield _table(["changed", "head over base (95% interval)", ""], changed, _CHANGED_ROWS)
    unsure = [(c.label, c.figure, c.reason) for c in gate.having("doubted", "unconfirmed")]
    yield _table(["could not be decided", "so far", ""], unsure, _UNDECIDED_ROWS)
    troubled = gate.having("failed", "not compared")
    yield _problems(
        [
            (c.label, c.reason if c.outcome == "failed" else f"not compared: {c.reason}")
            for c in troubled
        ],
        gate.notes,
    )


def _bisection(found: Bisection) -> Iterator[str]:
    yield f"### {_text(found.headline)}"
    yield "\n".join(f"- {_text(sentence)}" for sentence in [*found.account][:14])
    rows = [(f.name, f"{f.before:.1%}", f"{f.after:.1%}") for f in found.functions]
    yield _table(["function", "own share before", "after"], rows, 8)
    if skipped := [short(step.commit) for step in found.steps if step.resembles == "skipped"]:
        yield _text(f"Skipped: {listed(skipped)}.")
    yield found.reproduce and fenced("\n".join(found.reproduce.splitlines()[:4]))


def _any_run(summary: Summary) -> Iterator[str]:
    comparisons = [c for c in summary.comparisons if c.kind not in ("control", "step")]
    troubled = [result for result in summary.results if result.status != "ok"]
    yield f"### {_text(_headline(summary, comparisons, troubled))}"
    clear = [c for c in comparisons if c.verdict in ("slower", "faster")]
    clear.sort(key=lambda c: (c.verdict != "slower", -abs(math.log(c.ratio.median))))
    changed = [
        (_pair(c), shown_ratio(c), _word(c.verdict == "slower", c.metric.name, how_far(c)))
        for c in clear
    ]
    yield _table(["changed", "over its baseline (95% interval)", ""], changed, _CHANGED_ROWS)
    undecided = [c for c in comparisons if c.verdict == "inconclusive"]
    undecided.sort(key=lambda c: (not c.doubts, c.ratio.median))
    unsure = [(_pair(c), shown_ratio(c), how_far(c)) for c in undecided]
    yield _table(["could not be decided", "so far", ""], unsure, _UNDECIDED_ROWS)
    if not comparisons:
        alone = [(_label(r), *format_result(r, summary.metric(r))) for r in summary.results]
        yield _table(["cell", "median", "95% interval"], alone, _CHANGED_ROWS)
    troubled.sort(key=lambda result: result.status == "skipped")
    problems = [(_label(r), ": ".join([r.status, *r.reasons[:1]])) for r in troubled]
    yield _problems(problems, premise_notes(summary))


def _headline(summary: Summary, comparisons: list[Comparison], troubled: list[Result]) -> str:
    run = summary.run
    if run.plan.kind == "gate":
        return UNFINISHED
    seen = Counter[str]("doubted" if c.doubts else c.verdict for c in comparisons)
    speed = all(comparison.metric.is_speed for comparison in comparisons)
    words = {
        "slower": "slower" if speed else "worse",
        "faster": "faster" if speed else "better",
        "same": f"the same within {run.plan.margin * 100:g}%",
        "doubted": "with a doubt",
        "inconclusive": "undecided",
    }
    tally = listed([f"{seen[key]:,} {word}" for key, word in words.items() if seen[key]])
    text = (
        f"Of {counted(len(comparisons), 'comparison')}: {tally}."
        if tally
        else "Nothing to compare."
    )
    if failed := sum(result.status != "skipped" for result in troubled):
        text = f"{counted(failed, 'cell')} failed. {text}"
    return text + " The run is partial." * run.partial


def _word(worse: bool, metric: str, remark: str) -> str:
    if metric == "speed":
        word = "slower" if worse else "faster"
    else:
        word = f"{'worse' if worse else 'better'} in {metric}"
    return f"{word}; {remark}" if remark else word


def _label(result: Result) -> str:
    return f"{result.experiment} {result_label(result)}"


def _pair(comparison: Comparison) -> str:
    baseline = comparison.baseline
    other = baseline.name if comparison.kind == "baseline" else baseline.target
    return f"{_label(comparison.candidate)} against {other}"


def _footnote(run: Run) -> str:
    machine, load = machine_in_words(run), run.manifest.get("load", {})
    busy = "The machine was busy." * is_busy(load)
    return _text(" ".join(["Above 1x is better.", machine and f"Measured on {machine}.", busy]))


def _text(text: str) -> str:
    return plain(text if len(text) <= _MAX_TEXT else f"{text[:_MAX_TEXT]}…")


def _table(headers: Row, rows: Sequence[Row], most: int) -> str:
    if len(rows) > most:
        rows = [*rows[: most - 1], (f"and {len(rows) - most + 1:,} more in the report", "", "")]
    lines = [f"| {' | '.join(map(_text, row))} |" for row in [headers, *rows]]
    return "\n".join([lines[0], "| --- | ---: | --- |", *lines[1:]]) if rows else ""


def _problems(problems: Sequence[tuple[str, str]], notes: Sequence[str]) -> str:
    """One line a reason, however many cells it struck."""
    struck: dict[str, list[str]] = {}
    for label, reason in problems:
        struck.setdefault(reason, []).append(label)
    lines = [f"{listed(labels, 2)}: {reason}" for reason, labels in struck.items()]
    lines += notes
    if len(lines) > _PROBLEM_ROWS:
        lines[_PROBLEM_ROWS - 1 :] = [f"and {len(lines) - _PROBLEM_ROWS + 1:,} more in the report"]
    return "\n".join(f"- {_text(line)}" for line in lines)
