"""A cliff map in words."""

from bytelab_analysis.cliffs.model import PAGE, Cliff, CliffMap
from bytelab_analysis.files.text import printable
from bytelab_analysis.units import format_number, format_time

_CONTROLS = {
    "distance": "at other distances",
    "size": "a byte away",
    "next-page": "with that page present",
}


def _ratio(value: float, word: str, low: float, high: float) -> str:
    return f"{format_number(value)}x {word} ({format_number(low)} to {format_number(high)})"


def _headline(cliff: Cliff) -> str:
    slowdown = _ratio(cliff.slowdown, "slower", cliff.low, cliff.high)
    return f"{cliff.operation}: {cliff.where}: {slowdown}"


def _details(cliff: Cliff) -> list[str]:
    control = _CONTROLS[cliff.axis]
    times = f"{format_time(cliff.slow_ns)}, against {format_time(cliff.fast_ns)} {control}"
    lines = [f"{cliff.size:,} B take {times}"]
    if cliff.edges:
        lines.append(f"it is a slope, with no exact edge: {cliff.edges}")
    if cliff.operation.endswith("write") and cliff.period == PAGE:
        first, last = -cliff.last % PAGE, -cliff.first % PAGE
        lines.append(f"the buffer is the source, so its page offset is {first:,} to {last:,}")
    lines.append(f"who suffers: {cliff.sufferers}")
    if fix := cliff.workaround:
        gain = _ratio(fix.speedup, "faster", fix.low, fix.high)
        return [*lines, f"workaround:  {fix.action}: measured {gain}"]
    return [*lines, "workaround:  none that was tried helped"]


def print_cliffs(found: CliffMap, brief: bool = False) -> None:
    """`brief` leaves it to the report to say who suffers and what helps."""
    lines = ["", "Cliffs"] if brief else []
    for cliff in found.cliffs:
        lines.append(_headline(cliff))
        if not brief:
            lines += [*(f"  {line}" for line in _details(cliff)), ""]
    struck = {cliff.operation for cliff in found.cliffs}
    if clear := [operation for operation in found.screened if operation not in struck]:
        lines.append(f"No cliff on this CPU for {', '.join(clear)}.")
    if struck:
        lines.append("A distance is (destination - source) mod 4096; 95% intervals in brackets.")
    for skip in found.skipped:
        lines.append(f"{'failed' if skip.failed else 'skipped'}: {skip.operation}: {skip.reason}")
    print("\n".join(map(printable, lines)))
