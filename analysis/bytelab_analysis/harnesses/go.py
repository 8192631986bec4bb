"""Reads `go test -bench`, with or without -v, -json, -count and -benchmem."""

import re
from collections.abc import Iterator
from dataclasses import replace

from bytelab_analysis.harnesses.reading import (
    BYTE_RATE,
    NUMBER,
    TIME,
    Reading,
    amount,
    json_objects,
    printed,
    short_lines,
)
from bytelab_analysis.model import ALLOCATED_BYTES, ALLOCATIONS, BYTES_PER_SECOND

_NAME = re.compile(r"\s*(Benchmark(?![a-z])\S*)(.*)")
_NUMBER = re.compile(rf"-?{NUMBER}|[-+]?Inf|NaN")
_PROCS = re.compile(r"-([2-9]|[1-9]\d\d?)$")
_OURS = {
    "B/op": (ALLOCATED_BYTES, 1.0),
    "allocs/op": (ALLOCATIONS, 1.0),
    "MB/s": (BYTES_PER_SECOND, 1e6),
    "B/s": (BYTES_PER_SECOND, 1.0),
}


def read(text: str) -> list[Reading]:
    events = json_objects(text, "Action")
    return _without_procs(list(_results("".join(e.get("Output", "") for e in events) or text)))


def _results(text: str) -> Iterator[Reading]:
    """What a benchmark prints itself comes between its name and its figures."""
    package = name = ""
    for line in short_lines(text):
        if line.startswith("pkg:"):
            package, name = line.removeprefix("pkg:").strip(), ""
            continue
        # Go pads a name and ends it with a tab, which a benchmark's own log line hardly does.
        named = _NAME.match(line)
        if named and (not name or not named[2] or "\t" in named[2] or "ns/op" in named[2]):
            name, line = named[1], named[2]
        figures, before = _figures(line)
        alone = bool(named) and len(before) == 1 and before[0].isdigit()
        has_iterations = bool(before) and before[-1][-1].isdigit()
        if name and figures and has_iterations and ("ns/op" in figures or alone):
            yield _reading(name, package, figures)
            name = ""


def _figures(line: str) -> tuple[dict[str, str], list[str]]:
    """The values by unit that end a line, and the words before them."""
    words, figures = line.split(), {}
    while len(words) > 2 and _NUMBER.fullmatch(words[-2]) and not _NUMBER.fullmatch(words[-1]):
        unit, value = words.pop(), words.pop()
        if re.fullmatch(NUMBER, value):
            figures[unit] = value
    return figures, words


def _reading(name: str, package: str, figures: dict[str, str]) -> Reading:
    metrics = {}
    for unit, value in figures.items():
        if unit != "ns/op":
            metric, factor = _OURS.get(unit, (unit, 1))
            metrics[metric] = amount(value, factor)
    if "ns/op" in figures:
        return printed(name, figures["ns/op"], TIME, scope=package, metrics=metrics)
    if BYTES_PER_SECOND in metrics:
        return Reading(name, metrics[BYTES_PER_SECOND], BYTE_RATE, package, metrics)
    return Reading(name, scope=package, problem="it reports no ns/op; read it with a pattern")


def _without_procs(readings: list[Reading]) -> list[Reading]:
    """Drops the GOMAXPROCS that ends every name, so that names are the same on every machine.

    Where the endings differ, they come from -cpu or are part of the names, and stay.
    """
    endings = {found[1] if (found := _PROCS.search(each.name)) else "" for each in readings}
    if len(endings) > 1:
        return readings
    return [replace(each, name=_PROCS.sub("", each.name)) for each in readings]
