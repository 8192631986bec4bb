"""A cliff map in words."""

from bytelab.terminal.console import printable
from bytelab_analysis.cliffs.model import Cliff, CliffMap
from bytelab_analysis.units import format_number, format_time


def _ratio(value: float, word: str, low: float, high: float) -> str:
    return f"{format_number(value)}x {word} ({format_number(low)} to {format_number(high)})"


def _paragraph(cliff: Cliff) -> list[str]:
    fix = cliff.workaround
    control = "at other distances" if cliff.axis == "distance" else "a byte away"
    return [
        f"{cliff.operation}: {cliff.where}: "
        + _ratio(cliff.slowdown, "slower", cliff.low, cliff.high),
        f"  {cliff.size:,} B take {format_time(cliff.slow_ns)}, "
        f"against {format_time(cliff.fast_ns)} {control}",
        f"  who suffers: {cliff.sufferers}",
        f"  workaround:  {fix.action}: measured {_ratio(fix.speedup, 'faster', fix.low, fix.high)}"
        if fix
        else "  workaround:  none that was tried helped",
        "",
    ]


def print_cliffs(found: CliffMap) -> None:
    lines = [line for cliff in found.cliffs for line in _paragraph(cliff)]
    struck = {cliff.operation for cliff in found.cliffs}
    if clear := [operation for operation in found.screened if operation not in struck]:
        lines.append(f"No cliff on this CPU for {', '.join(clear)}.")
    if struck:
        lines.append("A distance is (destination - source) mod 4096. Ranges are 95% intervals.")
    for skip in found.skipped:
        lines.append(f"{'failed' if skip.failed else 'skipped'}: {skip.operation}: {skip.reason}")
    print("\n".join(map(printable, lines)))
