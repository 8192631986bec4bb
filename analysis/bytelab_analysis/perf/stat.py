"""Parses the rows of `perf stat -x ';'`. Event names may hold commas, so commas will not do."""

import re

from bytelab_analysis.perf.events import parse_event
from bytelab_analysis.perf.layout import Count

_ROW = re.compile(
    r"\s*(?P<value>\d{1,20}(?:\.\d+)?|<not (?:counted|supported)>);(?P<unit>[^;]*);(?P<event>[^;]+)"
    r";\d+;(?P<running>\d{1,3}(?:\.\d+)?)"
)
# These happen inside the kernel, so a counter limited to user space always reads 0.
_KERNEL_ONLY = ("context-switches", "cpu-migrations")


def parse_stat(text: str) -> list[Count]:
    """Lines that are not counts are passed over."""
    return [_count(row) for row in map(_ROW.match, text.splitlines()) if row]


def _count(row: re.Match[str]) -> Count:
    event, pmu, user_only = parse_event(row["event"])
    value = None
    if row["value"][0] != "<" and not (user_only and event in _KERNEL_ONLY):
        value = float(row["value"]) * (1e6 if row["unit"] == "msec" else 1)
    return Count(event, value, pmu, user_only, float(row["running"]) / 100)
