"""Reads pyperf's JSON, and the summaries that it and pyperformance print."""

import re
from collections.abc import Iterator

from bytelab_analysis.harnesses.reading import (
    NS_IN,
    NUMBER,
    TIME,
    Reading,
    json_objects,
    printed,
    short_lines,
    stored,
)
from bytelab_analysis.model import Scale

_MEMORY = Scale("B", "lower")  # of --track-memory and --tracemalloc
_STORED = {"second": (TIME, 1e9), "byte": (_MEMORY, 1.0)}
_PRINTED = {unit: (TIME, ns) for unit, ns in NS_IN.items()} | {
    unit: (_MEMORY, 1024.0**power)
    for power, units in enumerate([("byte", "bytes"), ("kB", "KiB"), ("MB", "MiB")])
    for unit in units
}
_SUMMARY = re.compile(rf"(?:Mean \+- std dev|Median \+- MAD):\s+({NUMBER}) (\w+) \+- ")
_HEADING = re.compile(r"### (.+) ###")
_UNNAMED = "pyperf"


def read(text: str) -> list[Reading]:
    return list(_from_json(text)) or list(_from_summaries(text))


def _from_json(text: str) -> Iterator[Reading]:
    """Every value counts, as in pyperf's own statistics. Warm-ups and calibration do not."""
    for document in json_objects(text, "benchmarks"):
        for entry in document["benchmarks"]:
            if not (isinstance(entry, dict) and "runs" in entry):
                continue
            metadata = document.get("metadata", {}) | entry.get("metadata", {})
            name, unit = metadata.get("name", _UNNAMED), metadata.get("unit", "second")
            if unit not in _STORED:
                yield Reading(name, problem=f"its unit, {unit}, does not say which way is better")
                continue
            scale, factor = _STORED[unit]
            for run in entry["runs"]:
                for value in run.get("values", run.get("samples", [])):
                    yield Reading(name, stored(value, factor), scale)


def _from_summaries(text: str) -> Iterator[Reading]:
    """pyperformance repeats each summary under a heading, and `pyperf stats` gives two kinds."""
    heading, named = "", set[str]()
    has_means = "Mean +- std dev" in text
    for line in map(str.strip, short_lines(text)):
        if title := _HEADING.fullmatch(line):
            heading = title[1]
        found = _SUMMARY.search(line)
        if not found or found[2] not in _PRINTED or (has_means and found[0].startswith("Median")):
            continue
        if name := line[: found.start()].removesuffix(": ").strip():
            named.add(name)
        if name or heading not in named:
            yield printed(name or heading or _UNNAMED, found[1], *_PRINTED[found[2]])
