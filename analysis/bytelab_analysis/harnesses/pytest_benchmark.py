"""Reads pytest-benchmark's tables and its JSON. The figure is the median."""

import re
from collections.abc import Iterator
from dataclasses import replace

from bytelab_analysis.harnesses.reading import (
    NS_IN,
    NUMBER,
    TIME,
    TIME_UNIT,
    Reading,
    json_objects,
    printed,
    short_lines,
    stored,
)

_TITLE = re.compile(r"-* ?benchmark(?: '(.*)')?: \d+ tests? ?-*")
_HEADER = re.compile(rf"Name \(time in ({TIME_UNIT})\)(.*)")
_RELATIVE = re.compile(r"\((?:[\d.,]+|>1000\.0|inf)\)")  # to the best of its column
_COLUMNS = ("Median", "Mean", "Min")  # --benchmark-columns may leave the first out
_THIS_RUN = " (NOW)"  # beside the saved runs of --benchmark-compare
_NAMESAKES = "two tests have this name; tell them apart with --benchmark-name=long"


def read(text: str) -> list[Reading]:
    if readings := list(_from_json(text)):
        return readings
    readings = list(_from_tables(text))
    now = [each for each in readings if each.name.endswith(_THIS_RUN)]
    return [replace(each, name=each.name.removesuffix(_THIS_RUN)) for each in now] or readings


def _from_json(text: str) -> Iterator[Reading]:
    for document in json_objects(text, "benchmarks"):
        for entry in document["benchmarks"]:
            if isinstance(entry, dict) and "stats" in entry:
                scope = entry.get("fullname", "").removesuffix(f"::{entry['name']}")
                yield Reading(entry["name"], stored(entry["stats"]["median"], 1e9), scope=scope)


def _from_tables(text: str) -> Iterator[Reading]:
    group, unit, columns = "", "", list[str]()
    in_table: set[str] = set()
    for line in map(str.strip, short_lines(text)):
        if title := _TITLE.fullmatch(line):
            group, columns = title[1] or "", []
        elif header := _HEADER.match(line):
            unit, columns = header[1], re.sub(r"\(\w*ops/s\)", "", header[2]).split()
            in_table.clear()
        elif line.startswith(("Legend:", "=")):
            columns = []
        elif wanted := next((column for column in _COLUMNS if column in columns), None):
            name, values = _split(line, len(columns))
            if name and re.fullmatch(NUMBER, value := values[columns.index(wanted)]):
                problem = _NAMESAKES if name in in_table else ""
                in_table.add(name)
                yield printed(name, value, TIME, NS_IN[unit], scope=group, problem=problem)


def _split(row: str, count: int) -> tuple[str, list[str]]:
    """A row's name and its last `count` values. A name may hold spaces, so they are taken first."""
    values: list[str] = []
    while len(values) < count and len(parts := row.rsplit(None, 1)) == 2:
        row, word = parts
        if not _RELATIVE.fullmatch(word):
            values.insert(0, word)
    whole = len(values) == count and all(re.fullmatch(r"[\d.,;]+|inf", word) for word in values)
    return row if whole else "", values
