"""A history's findings in words and as JSON, the same on a terminal and on its page."""

import math
from typing import Any

from bytelab_analysis.history.snapshot import SeriesKey, Snapshot
from bytelab_analysis.history.steps import LASTING
from bytelab_analysis.history.timeline import FEWEST_FOR_DRIFT, Shift, Timeline
from bytelab_analysis.model import NATIVE
from bytelab_analysis.results.metrics import METRICS
from bytelab_analysis.rundir.differences import spell_setting
from bytelab_analysis.stats import Estimate
from bytelab_analysis.wording.ratios import (
    spell_ratio,
    verdict_word,
)
from bytelab_analysis.wording.words import counted

_NAMES = {
    "source.revision": "revision",
    "source.dirty": "uncommitted changes",
    "machine.kernel.release": "kernel",
    "machine.kernel.command_line": "kernel command line",
    "machine.cpu.microcode": "microcode",
    "machine.libc": "libc",
}
_DIGESTS = ("revision", "sha256", "fingerprint")


def cell_label(key: SeriesKey) -> str:
    where = "" if key.target == NATIVE else f" on {key.target}"
    how = f" ({key.mode.label})" if key.mode.counted else ""
    return f"{key.cell}{where}{how}"


def run_label(run: Snapshot) -> str:
    date = run.started[:10]
    return run.name if date in run.name else f"{run.name} ({date})"


def shift_sentence(shift: Shift) -> str:
    """`pipe-ladder write-read became slower in run-17: 0.85x (0.84 to 0.86)`"""
    what = f"{shift.key.experiment} {cell_label(shift.key)}" if shift.key else "The whole run"
    metric = METRICS[shift.key.metric if shift.key else "time"]
    word = verdict_word("faster" if shift.ratio > 1 else "slower", metric)
    change = f"became {word}"
    if not metric.is_speed:
        change = f"went {'up' if word == 'more' else 'down'} in {metric.label}"
    ratio = str(spell_ratio(Estimate(shift.ratio, shift.low, shift.high, 0), metric))
    if not shift.has_ratio:
        ratio = "no ratio, as one side has too little to measure"
    return f"{what} {change}, from {run_label(shift.after)} on: {ratio}"


def difference_lines(shift: Shift) -> list[str]:
    """The likeliest causes come first, and rebuilt programs make one line."""
    rows = sorted(shift.differences, key=lambda row: row[0] not in _NAMES)
    rebuilt = [key.removeprefix("programs.") for key, *_ in rows if key.startswith("programs.")]
    lines = []
    for key, *values in rows:
        if not key.startswith("programs."):
            old, new = (spell_setting(v)[: 12 if key.endswith(_DIGESTS) else None] for v in values)
            lines.append(f"{_NAMES.get(key, key.removeprefix('machine.'))}: {old} → {new}")
    if rebuilt:
        lines.append(f"programs that differ: {', '.join(rebuilt)}")
    return lines or ["nothing else that the runs recorded differs"]


def timeline_sentences(timeline: Timeline) -> list[str]:
    runs, cells, count = len(timeline.runs), len(timeline.keys), len(timeline.changes)
    size = f"{counted(runs, 'run')} of {counted(cells, 'cell')}"
    if runs < 2 * LASTING:
        return [f"{size}. Finding a change takes {LASTING} runs on each side of it."]
    changes = counted(count, "lasting change") if count else "no lasting changes"
    said = [f"{size}: {changes} in single cells."]
    if drift := sorted(abs(value) for value in timeline.drift if not math.isnan(value)):
        typical = math.expm1(drift[len(drift) // 2])
        said.append(f"Whole runs typically lie {typical:.1%} off the usual; that is taken out.")
    elif any(not key.mode.counted for key in timeline.keys):
        said.append(
            f"With fewer than {FEWEST_FOR_DRIFT} timed cells, a change in the machine's pace "
            "cannot be told from one in a cell."
        )
    return said


def as_json(timelines: list[Timeline]) -> dict[str, Any]:
    def entry(timeline: Timeline, shift: Shift) -> dict[str, Any]:
        return {
            "run": shift.after.name,
            "previous_run": shift.before.name,
            "started": shift.after.started,
            "machine": timeline.machine,
            **(shift.key._asdict() if shift.key else {}),
            **{k: getattr(shift, k) if shift.has_ratio else None for k in ("ratio", "low", "high")},
            "differences": [{"key": k, "before": a, "after": b} for k, a, b in shift.differences],
        }

    return {
        "machines": [
            {"machine": t.machine, "runs": [run.name for run in t.runs], "cells": len(t.keys)}
            for t in timelines
        ],
        "changes": [entry(t, shift) for t in timelines for shift in t.changes],
        "whole_run_changes": [entry(t, shift) for t in timelines for shift in t.whole_shifts],
    }
