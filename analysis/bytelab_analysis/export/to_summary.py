"""At most 40 lines of Markdown for a pull request: the verdict, the changes, what is undecided."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import TextIO

from bytelab_analysis.decisions.quality import is_busy
from bytelab_analysis.document.blocks import Block, Entry, Items, Table, Text
from bytelab_analysis.document.shortening import Room
from bytelab_analysis.document.to_markdown import markdown_fragment
from bytelab_analysis.report.entries import ratio_entry, result_entry
from bytelab_analysis.report.patch import patches
from bytelab_analysis.report.sections.causes import cause_sentences
from bytelab_analysis.report.sections.patch import patch_lines
from bytelab_analysis.report.sections.problems import problem_lines
from bytelab_analysis.report.sections.revisions import bisection_blocks, gate_blocks
from bytelab_analysis.report.tally import tally_of
from bytelab_analysis.results.doubts import NOT_EXERCISED
from bytelab_analysis.revisions.bisection import load_bisection
from bytelab_analysis.revisions.gate import load_gate
from bytelab_analysis.revisions.machine import machine_in_words
from bytelab_analysis.rundir import Run
from bytelab_analysis.summary import Comparison, Result, Summary
from bytelab_analysis.wording.environments import unaffected_lines, version_lines
from bytelab_analysis.wording.figures import how_far, result_label
from bytelab_analysis.wording.premises import premise_notes
from bytelab_analysis.wording.ratios import how_to_read, with_metric

_MOST_LINES = 40
# With every heading and blank line, each of these fits. Causes take their lines from its tables.
_GATE_ROOM = Room(rows=6, items=4, characters=400)
_BISECTION_ROOM = Room(rows=8, items=14, characters=400, lines=4)
_RUN_ROOM = Room(rows=10, items=6, characters=400)
_CAUSES_ROOM = Room(items=3, characters=600)
_PATCH_ROOM, _FUNCTIONS_OF_A_PATCH = Room(characters=600), 3


def write(run: Run, out: TextIO) -> None:
    summary = Summary(run)
    if gate := load_gate(run):
        room, title, blocks = _GATE_ROOM, gate.headline, [*gate_blocks(gate), Items(gate.notes)]
    elif found := load_bisection(run):
        room, title, blocks = _BISECTION_ROOM, found.headline, [*bisection_blocks(found, run)]
    else:
        compared = [c for c in summary.comparisons if c.kind not in ("control", "step")]
        room, title, blocks = _RUN_ROOM, tally_of(summary, compared), [*_body(summary, compared)]
    sentences, notes = cause_sentences(run)
    causes = [*_CAUSES_ROOM.fit([Items(sentences), Text(" ".join(notes), "note")])]
    for patch in [*patches(summary).values()][:1]:
        tally, *lines = patch_lines(patch, _FUNCTIONS_OF_A_PATCH)
        causes += _PATCH_ROOM.fit([Text(tally), Items(lines)])
    while True:
        text = markdown_fragment(title, [*room.fit(blocks), *causes, *room.fit([_footnote(run)])])
        if len(text.splitlines()) <= _MOST_LINES or (tighter := _tighter(room)) == room:
            break
        room = tighter
    out.write(text)


def _tighter(room: Room) -> Room:
    return replace(room, rows=max((room.rows or 0) - 1, 2), items=max((room.items or 0) - 1, 2))


def _body(summary: Summary, comparisons: list[Comparison]) -> Iterator[Block]:
    clear = [c for c in comparisons if c.verdict in ("slower", "faster")]
    clear.sort(key=lambda c: (c.verdict != "slower", -abs(math.log(c.ratio.median))))
    undecided = [c for c in comparisons if c.verdict == "inconclusive"]
    undecided = [c for c in undecided if not (c.has_doubt(NOT_EXERCISED) or c.unaffected)]
    undecided.sort(key=lambda c: (not c.doubts, c.ratio.median))
    rows: list[Sequence[Entry] | str] = []
    for heading, group in (("changed", clear), ("could not be decided", undecided)):
        rows += [heading, *map(_row, group)] if group else []
    yield Text(how_to_read(c.metric for c in [*clear, *undecided]))
    yield Table(["cell", "over its baseline (95% interval)"], rows)
    if not comparisons:
        alone = [[Entry(_label(r)), result_entry(r, summary.metric(r))] for r in summary.results]
        yield Table(["cell", "median (95% interval)"], alone)
    unaffected = unaffected_lines(summary.results)
    yield Items([*problem_lines(summary.run), *unaffected, *premise_notes(summary)])


def _row(comparison: Comparison) -> list[Entry]:
    """A summary has no notes under its table, so the row says why there is no verdict."""
    baseline = comparison.baseline
    other = baseline.name if comparison.kind == "baseline" else baseline.target
    entry = ratio_entry(comparison)
    if comparison.note:
        entry = replace(entry, remark=how_far(comparison))
    name = f"{_label(comparison.candidate)} against {other}"
    return [Entry(with_metric(name, comparison.metric)), entry]


def _label(result: Result) -> str:
    return f"{result.experiment} {result_label(result)}"


def _footnote(run: Run) -> Text:
    sentences = [f"Measured on {machine}."] if (machine := machine_in_words(run)) else []
    if is_busy(run.manifest.get("load", {})) and not run.plan.counted:
        sentences.append("The machine was busy.")
    sentences += [f"In {name}: {text}." for name, text in version_lines(run)]
    return Text(" ".join(sentences))
