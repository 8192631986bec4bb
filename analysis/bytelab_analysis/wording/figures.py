"""Spells results, commands, and how far a comparison got, for every medium."""

import re
import shlex
from collections.abc import Callable

from bytelab_analysis.decisions.questions import question_of
from bytelab_analysis.model import CUT_SHORT, NATIVE, Cell
from bytelab_analysis.results.metrics import (
    KERNEL_INSTRUCTIONS,
    METRICS,
    SPEED,
    Metric,
    count_unit,
    metric_of_score,
)
from bytelab_analysis.stats import Estimate
from bytelab_analysis.summary import Comparison, Result
from bytelab_analysis.units import (
    GIB,
    format_count,
    format_duration,
    format_number,
    format_percent,
    format_time,
    size_unit,
    time_unit,
)
from bytelab_analysis.wording.floors import why_no_ratio
from bytelab_analysis.wording.ratios import (
    NO_INTERVAL,
)

_HOPELESS = 50  # times the rounds so far; beyond that an estimate of the time means nothing


def _interval(estimate: Estimate, scale: float, spelt: Callable[[float], str]) -> str:
    if estimate.low is None or estimate.high is None:
        return NO_INTERVAL
    return f"{spelt(estimate.low / scale)} to {spelt(estimate.high / scale)}"


def _beyond_the_ratio(comparison: Comparison) -> str:
    """What a verdict rests on that its ratio does not show: stalls, or runs that were ended."""
    if stalls := comparison.stalls:
        who = "it" if stalls.of_candidate else "its baseline"
        return (
            f"{who} {'stalls' if stalls.confirmed else 'may stall'}: in {stalls.count:,} of "
            f"{stalls.pairs:,} runs, against {stalls.against:,}, which makes its mean time "
            f"{format_number(stalls.mean_ratio)}x as long"
        )
    if isinstance(whole_ns := comparison.candidate.facts.get(CUT_SHORT), int):
        return f"at best, since its runs were ended early; a whole one took {format_time(whole_ns)}"
    return ""


def how_far(comparison: Comparison) -> str:
    """How far a comparison got: `within 8% either way; about 40 s more would settle it`."""
    if comparison.verdict != "inconclusive" or comparison.stalls:
        return _beyond_the_ratio(comparison)
    low, high = comparison.ratio.low, comparison.ratio.high
    better, worse = ("faster", "slower") if comparison.metric.is_speed else ("better", "worse")
    if comparison.note or why_no_ratio(comparison) or low is None or high is None:
        known = comparison.note or why_no_ratio(comparison)
    elif low <= 1 <= high:
        known = f"within {format_percent(max(high, 1 / low) - 1)} either way"
    else:
        ends = sorted(max(end, 1 / end) - 1 for end in (low, high))
        known = "{} to {} {}".format(*map(format_percent, ends), better if low > 1 else worse)
    if comparison.rounds_owed and not comparison.note:
        if comparison.candidate.drift or comparison.baseline.drift:
            known += ", but a time may be drifting"
        elif comparison.rule.verdict(comparison.ratio) == "same":
            known += ", but in too few runs to have met a rare stall"
    question = question_of(comparison) if comparison.rule.method != "spread" else None
    if not (question and question.round_s):
        return known
    rounds, outlook = question.rounds_left(), "would settle it"
    if rounds > _HOPELESS * max(comparison.ratio.n, comparison.rule.fewest):
        margin = format_percent(comparison.rule.margin)
        rounds, outlook = question.rounds_left(hope=1), f"might settle it, as it is near {margin}"
    return f"{known}; about {format_duration(rounds * question.round_s)} more {outlook}"


def shown_metric(result: Result, metric: str | Metric) -> Metric:
    """The metric as far as the result has it: time where no bytes moved, counts where counted."""
    wanted = METRICS[metric] if isinstance(metric, str) else metric
    if result.mode.counted and wanted.is_speed:
        return KERNEL_INSTRUCTIONS
    if result.scale and wanted.is_speed:
        return metric_of_score(result.scale)
    if wanted is SPEED or wanted.name in ("throughput", "rate"):
        return METRICS["throughput" if result.moves_bytes else "time"]
    return wanted


def display_unit(unit: str, value: float) -> tuple[str, float]:
    """The unit in which to show a metric's value, and how many of the metric's own it holds."""
    if unit == "B/s":
        return "GiB/s", GIB
    return {"ns": time_unit(value), "B": size_unit(value)}.get(unit, count_unit(unit))


def format_result(result: Result, metric: str | Metric) -> tuple[str, str]:
    """The median with its unit, and the interval; or the status of a cell that has neither."""
    metric = shown_metric(result, metric)
    if not (estimate := result.estimate(metric)):
        missing = "not counted" if metric.hardware else "not reported"
        return missing if result.ok else result.status, ""
    unit, scale = display_unit(result.unit_of(metric), estimate.median)
    if result.scale and metric.unit == "B/s":  # a disk's rate in GiB/s would be mostly zeros
        unit, scale = size_unit(estimate.median)
        unit += "/s"
    mark = f" ({result.mode.label})" if result.mode.emulated else ""
    if result.unaffected and result.environment:
        mark += f" (without {result.environment.name})"
    spelt = format_count if metric.counted or metric.hardware else format_number
    median = f"{spelt(estimate.median / scale)} {unit}".rstrip() + mark
    if metric.is_speed and CUT_SHORT in result.facts:
        return f"{'over' if metric.better == 'lower' else 'under'} {median}", "ended early"
    return median, _interval(estimate, scale, spelt)


def result_label(result: Result) -> str:
    return result.name if result.target == NATIVE else f"{result.target}: {result.name}"


def command_line(cell: Cell) -> str:
    """The cell's command as a person would type it, with the workloads on their PATH."""
    tokens = {"ms": cell.duration_ms, "bytes": cell.bytes, "seed": 1, "scratch": ".", "home": "~"}
    tokens |= {"tree": ".", "at": "@", "realhome": "~"}

    def typed(word: str) -> str:
        word = re.sub(r"@\{(\w+)\}", lambda match: str(tokens.get(match[1], match[0])), word)
        return f"~/{shlex.quote(word[2:])}" if word.startswith("~/") else shlex.quote(word)

    env = [f"{name}={typed(value)}" for name, value in cell.env.items()]
    return " | ".join(" ".join([*env, *map(typed, words)]) for words in cell.command)
