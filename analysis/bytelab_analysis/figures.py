"""Results and ratios in words, the same on a terminal and in a report."""

import shlex

from bytelab_analysis.model import NATIVE, Cell
from bytelab_analysis.stats import Estimate
from bytelab_analysis.summary import Result
from bytelab_analysis.units import GIB, format_number, time_unit


def format_interval(estimate: Estimate, scale: float = 1) -> str:
    if estimate.low is None or estimate.high is None:
        return "no interval"
    return f"{format_number(estimate.low / scale)} to {format_number(estimate.high / scale)}"


def format_ratio(ratio: Estimate) -> str:
    return f"{format_number(ratio.median)}x ({format_interval(ratio)})"


def format_result(result: Result, metric: str) -> tuple[str, str]:
    """The median with its unit, and the interval; or the status of a cell that has neither."""
    if metric == "throughput" and result.throughput:
        estimate, (unit, scale) = result.throughput, ("GiB/s", float(GIB))
    elif result.time:
        estimate, (unit, scale) = result.time, time_unit(result.time.median)
    else:
        return result.status, ""
    mark = " (emulated)" if result.accel == "tcg" else ""
    median = f"{format_number(estimate.median / scale)} {unit}{mark}"
    return median, format_interval(estimate, scale)


def result_label(result: Result) -> str:
    return result.name if result.target == NATIVE else f"{result.target}: {result.name}"


def command_line(cell: Cell) -> str:
    """The cell's command as a person would type it, with the workloads on their PATH."""
    tokens = {"ms": cell.duration_ms, "bytes": cell.bytes, "seed": 1, "scratch": ".", "home": "~"}

    def typed(word: str) -> str:
        for name, value in tokens.items():
            word = word.replace(f"@{{{name}}}", str(value))
        return f"~/{shlex.quote(word[2:])}" if word.startswith("~/") else shlex.quote(word)

    env = [f"{name}={typed(value)}" for name, value in cell.env.items()]
    return " | ".join(" ".join([*env, *map(typed, words)]) for words in cell.command)
