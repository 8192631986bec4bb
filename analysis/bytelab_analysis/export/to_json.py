"""Everything that the analysis concludes about a run, as one JSON object."""

import json
from typing import Any, TextIO

import msgspec

from bytelab_analysis.claims.judge import judge_claims
from bytelab_analysis.cliffs.model import load_cliffs
from bytelab_analysis.rundir import Run
from bytelab_analysis.summary import Comparison, Result, Summary


def _cell(summary: Summary, result: Result) -> dict[str, Any]:
    ceiling = summary.ceiling(result)
    return {
        "experiment": result.experiment,
        "cell": result.name,
        "target": result.target,
        "accel": result.accel,
        "params": result.params,
        "status": result.status,
        "reasons": result.reasons,
        "bytes_per_second": result.throughput,
        "ns_per_op": result.time,
        "share_of_ceiling": ceiling.ratio if ceiling else None,
        "delivery": result.planned.delivery if result.planned else "",
        "facts": result.facts,
    }


def _comparison(comparison: Comparison) -> dict[str, Any]:
    return {
        "experiment": comparison.candidate.experiment,
        "kind": comparison.kind,
        "cell": comparison.candidate.name,
        "target": comparison.candidate.target,
        "baseline": comparison.baseline.name,
        "baseline_target": comparison.baseline.target,
        "ratio": comparison.ratio.median,
        "low": comparison.ratio.low,
        "high": comparison.ratio.high,
        "rounds": comparison.ratio.n,
        "verdict": comparison.verdict,
        "note": comparison.note,
        "paired": comparison.paired,
    }


def write(run: Run, out: TextIO) -> None:
    summary = Summary(run)
    cliffs = load_cliffs(run.path)
    document = {
        "manifest": run.manifest,
        "partial": run.partial,
        "cells": [_cell(summary, result) for result in summary.results],
        "comparisons": [_comparison(comparison) for comparison in summary.comparisons],
        "claims": judge_claims(summary),
        "cliffs": cliffs.cliffs if cliffs else [],
    }
    out.write(json.dumps(msgspec.to_builtins(document), indent=1) + "\n")
