"""Turns what a user says of scores and metrics into what a plan holds. Raises ValueError."""

from collections.abc import Iterable

from bytelab.experiments.schema import ExperimentSpec, PatternSpec
from bytelab.privacy import tokens
from bytelab_analysis.errors import suggest
from bytelab_analysis.harnesses import pattern
from bytelab_analysis.harnesses.scores import HARNESSES
from bytelab_analysis.model import ALLOCATED_BYTES, ALLOCATIONS, Cell, Scoring
from bytelab_analysis.results.metrics import METRICS, declaration, find_metric, metric_of_score

_PRINTED_BESIDE = {"go": [ALLOCATED_BYTES, ALLOCATIONS]}  # these get columns unasked


def scoring_of(score: str | PatternSpec) -> Scoring:
    if isinstance(score, PatternSpec):
        return pattern.scoring(tokens.literal(score.pattern), score.unit, score.better)
    if score not in HARNESSES:
        raise ValueError(f"unknown format '{score}'; {suggest(score, HARNESSES)}")
    return Scoring(score)


def scored_metrics(scorings: Iterable[Scoring]) -> list[str]:
    """The metrics that these scores bring with them, besides speed."""
    names = []
    for scoring in scorings:
        names += _PRINTED_BESIDE.get(scoring.format, [])
        scale, _ = pattern.scale_of(scoring)
        counts_operations = scoring.unit == pattern.OPERATIONS and scoring.better == "higher"
        if scoring.pattern and not (scale.is_speed or counts_operations):
            names.append(metric_of_score(scale).name)
    return list(dict.fromkeys(names))


def metrics_of(spec: ExperimentSpec, cells: Iterable[Cell]) -> tuple[str, list[str]]:
    """An experiment's `metric` and `also`. Every metric that it declares gets a column."""
    declared = []
    for name, own in spec.metrics.items():
        whole = declaration(name, own.better, own.unit)
        if (known := find_metric(name)) and not known.hardware:  # a program may count for itself
            raise ValueError(f"metrics: '{name}' is one of the lab's own, and needs no declaration")
        if not find_metric(whole):
            raise ValueError(f"metrics: {name!r} needs a name and a unit of plain text")
        declared.append(whole)
    scorings = [cell.score for cell in cells if cell.score]
    declared += scored_metrics(scorings)

    def resolved(key: str, name: str) -> str:
        if metric := find_metric(name, declared):
            return metric.name
        if name == "score" and scorings:  # a time or a rate, which is shown in its own terms
            return "time"
        hint = suggest(name, {*METRICS, *spec.metrics})
        quoted = name if name.isidentifier() else f'"{name}"'
        raise ValueError(
            f"{key}: unknown metric '{name}'; {hint} (declare one of your own, and which way is "
            f'better: metrics.{quoted} = {{ better = "higher", unit = "points" }})'
        )

    also = [resolved("also", name) for name in spec.also]
    return resolved("metric", spec.metric), list(dict.fromkeys([*also, *declared]))
