"""Reads Google Benchmark's console table and its JSON. The figure is the real time."""

import re
from collections.abc import Iterator
from dataclasses import replace
from typing import Any

from bytelab_analysis.harnesses.reading import (
    NS_IN,
    NUMBER,
    TIME,
    TIME_UNIT,
    Reading,
    amount,
    json_objects,
    printed,
    short_lines,
    stored,
)

_HEADER = re.compile(r"\s*Benchmark\s+Time\s+CPU\s+Iterations")
_ROW = re.compile(rf"(?<=\s)({NUMBER}) ({TIME_UNIT})\s+({NUMBER}) ({TIME_UNIT})\s+\d+(?!\S)")
_PROBLEM = re.compile(r"(?<=\s)(?:ERROR OCCURRED|SKIPPED): '.*")
_COUNTER = re.compile(rf"(?<!\S)([^\s=]+)=({NUMBER})(?:([kMGT])(i?)|([mun]))?(B?)(?:/?s)?(?!\S)")
_AGGREGATE = re.compile(r"(.+)_(mean|median|stddev|cv|min|max)")
_NO_COUNTERS = {
    *("family_index", "per_family_instance_index", "repetitions", "repetition_index"),
    *("threads", "iterations", "real_time", "cpu_time"),
}
_FRACTIONS = {"m": 1e-3, "u": 1e-6, "n": 1e-9}

Row = tuple[Reading, str]  # with the aggregate that it is, or "" for one repetition


def read(text: str) -> list[Reading]:
    """Aggregates count only where the repetitions were left out: the median, or else the mean."""
    documents = json_objects(text, "benchmarks")
    entries = [entry for each in documents if "context" in each for entry in each["benchmarks"]]
    rows = [row for entry in entries if (row := _from_json(entry))] or [*_from_console(text)]
    rows = _told_by_name(rows)
    best: dict[str, str] = {}
    for aggregate in ("mean", "median", ""):
        best |= {reading.name: aggregate for reading, own in rows if own == aggregate}
    return [reading for reading, aggregate in rows if best.get(reading.name) == aggregate]


def _from_json(entry: dict[str, Any]) -> Row | None:
    aggregate = entry.get("aggregate_name", "")
    name = entry["name"].removesuffix(f"_{aggregate}") if aggregate else entry["name"]
    if entry.get("error_occurred") or entry.get("skipped"):
        said = entry.get("error_message") or entry.get("skip_message") or "it was skipped"
        return Reading(name, problem=str(said)), aggregate
    if "real_time" not in entry or aggregate not in ("", "mean", "median"):
        return None
    factor = NS_IN[entry.get("time_unit", "ns")]
    metrics = {k: v for k, v in entry.items() if k not in _NO_COUNTERS and type(v) in (int, float)}
    if "cpu_time" in entry:
        metrics["cpu_time"] = stored(entry["cpu_time"], factor)
    return Reading(name, stored(entry["real_time"], factor), metrics=metrics), aggregate


def _from_console(text: str) -> Iterator[Row]:
    in_table = False
    for line in short_lines(text):
        in_table = in_table or bool(_HEADER.match(line))
        found = (_ROW.search(line) or _PROBLEM.search(line)) if in_table else None
        if not found or not (name := line[: found.start()].strip()):
            continue
        if found.re is _PROBLEM:
            yield Reading(name, problem=found[0]), ""
            continue
        metrics = dict(map(_counter, _COUNTER.finditer(line, found.end())))
        metrics["cpu_time"] = amount(found[3], NS_IN[found[4]])
        yield printed(name, found[1], TIME, NS_IN[found[2]], metrics=metrics), ""


def _counter(found: re.Match[str]) -> tuple[str, float]:
    name, number, prefix, binary, fraction, of_bytes = found.groups()
    base = 1024 if binary or of_bytes or name == "bytes_per_second" else 1000
    factor = base ** " kMGT".index(prefix) if prefix else _FRACTIONS.get(fraction, 1)
    return name, amount(number, factor)


def _told_by_name(rows: list[Row]) -> list[Row]:
    """The console and old JSON mark an aggregate only by its name's ending.

    A mean always comes with a deviation, which tells it from a benchmark that is called `x_mean`.
    """
    names = {reading.name for reading, _ in rows}
    told = []
    for reading, aggregate in rows:
        found = _AGGREGATE.fullmatch(reading.name)
        if found and not aggregate and {f"{found[1]}_mean", f"{found[1]}_stddev"} <= names:
            reading, aggregate = replace(reading, name=found[1]), found[2]
        told.append((reading, aggregate))
    return told
