"""Everything that the analysis concludes about a run, as one JSON object."""

import json
from dataclasses import asdict
from typing import Any, TextIO

import msgspec

from bytelab_analysis.claims.judge import judge_claims
from bytelab_analysis.cliffs.model import load_cliffs
from bytelab_analysis.decisions.quality import judge_quality
from bytelab_analysis.report.patch import patches
from bytelab_analysis.results.metrics import SPEED, metric_of_score
from bytelab_analysis.rundir import Run
from bytelab_analysis.summary import Comparison, Result, Summary
from bytelab_analysis.wording.environments import recorded
from bytelab_analysis.wording.figures import how_far
from bytelab_analysis.wording.floors import why_no_ratio
from bytelab_analysis.wording.premises import premise_notes

_NO_SPEED = dict.fromkeys(("ratio", "low", "high")) | {
    "verdict": "inconclusive",
    "note": "counted, so there is no speed; the verdicts are under `metrics`",
}


def _environment_of(result: Result) -> str | None:
    return result.environment.name if result.environment else None


def _cell(summary: Summary, result: Result) -> dict[str, Any]:
    ceiling = summary.ceiling(result)
    return {
        "experiment": result.experiment,
        "cell": result.name,
        "target": result.target,
        "environment": _environment_of(result),
        "unaffected": result.unaffected,
        "accel": result.accel,
        "params": result.params,
        "status": result.status,
        "reasons": result.reasons,
        "bytes_per_second": result.throughput,
        "ns_per_op": result.time,
        "share_of_ceiling": ceiling.ratio if ceiling else None,
        "delivery": result.planned.delivery if result.planned else "",
        "facts": result.facts,
        "footprint": result.footprint,
        "metrics": {
            metric.key: asdict(estimate) | {"unit": result.unit_of(metric)}
            for metric in result.metrics
            if (estimate := result.estimate(metric))
        },
    }


def _judged(comparison: Comparison) -> dict[str, Any]:
    if why := why_no_ratio(comparison):
        return _NO_SPEED | {"verdict": comparison.verdict, "note": comparison.note or why}
    ratio = comparison.ratio
    ends = {"low": ratio.low, "high": ratio.high}
    return {"ratio": ratio.median, **ends, "verdict": comparison.verdict, "note": comparison.note}


def _comparison(comparison: Comparison) -> dict[str, Any]:
    """Its own ratio and verdict are those of speed, and a count is never shown as that.

    A score that is no time or rate leaves no speed to judge, and stands in its place.
    """
    speed, scale = comparison.by(SPEED), comparison.candidate.scale
    if scale and not scale.is_speed:
        speed = comparison.by(metric_of_score(scale))
    shared = [m for m in comparison.candidate.metrics if m in comparison.baseline.metrics]
    shared += [comparison.instructions] if comparison.metric.counted else []
    return {
        "experiment": comparison.candidate.experiment,
        "kind": comparison.kind,
        "cell": comparison.candidate.name,
        "target": comparison.candidate.target,
        "baseline": comparison.baseline.name,
        "baseline_target": comparison.baseline.target,
        "environment": _environment_of(comparison.candidate),
        "baseline_environment": _environment_of(comparison.baseline),
        **(_judged(speed) if speed else _NO_SPEED),
        "doubts": [doubt.name for doubt in comparison.doubts],
        "stalls": speed.stalls if speed else None,
        "rounds": comparison.ratio.n,
        "paired": comparison.paired,
        "margin": comparison.rule.margin,
        "how_far": how_far(comparison),
        "metrics": {m.key: _judged(other) for m in shared if (other := comparison.by(m))},
    }


def write(run: Run, out: TextIO) -> None:
    summary = Summary(run)
    cliffs = load_cliffs(run.path)
    document = {
        "manifest": run.manifest,
        "partial": run.partial,
        "kind": run.plan.kind,
        "quality": judge_quality(summary),
        "environments": [asdict(each) | recorded(run, each) for each in run.plan.environments],
        "notes": premise_notes(summary),
        "cells": [_cell(summary, result) for result in summary.results],
        "comparisons": [_comparison(comparison) for comparison in summary.comparisons],
        "patches": patches(summary),
        "claims": judge_claims(summary),
        "cliffs": cliffs.cliffs if cliffs else [],
    }
    out.write(json.dumps(msgspec.to_builtins(document), indent=1) + "\n")
