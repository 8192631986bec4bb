"""Parses the JSON lines that workloads report, and believes only well-formed ones."""

import json
import math
from collections import defaultdict
from collections.abc import Collection
from dataclasses import dataclass, field, replace
from itertools import pairwise
from typing import Any

from bytelab.execute.processes.failures import NoResult
from bytelab.execute.processes.launch import Exit, Outcome
from bytelab.privacy import redact
from bytelab_analysis.errors import suggest
from bytelab_analysis.model import Params, Scale, cell_name

MAX_RECORDS = 100_000
_COUNTS = ("bytes", "ns", "ops", "start_ns")
_KEYS = (*_COUNTS, "point", "facts", "skip", "metrics", "counters")


@dataclass(frozen=True)
class Record:
    bytes: int = 0
    ns: int = 0  # 0 in a record that only carries facts, and in a skip
    ops: int = 0
    start_ns: int = 0
    point: Params = field(default_factory=dict)
    facts: Params = field(default_factory=dict)
    skip: str = ""
    metrics: dict[str, int | float] = field(default_factory=dict)
    launch_ns: int = 0  # the executor fills this in; see Sample
    scale: Scale | None = None  # of a score
    # How many timed parts were counted, their ns, then each counter's three numbers over them.
    counters: list[int] = field(default_factory=list)


def parse_records(stage: Exit) -> list[Record]:
    lines = [line for line in stage.report.splitlines() if line.strip()]
    if len(lines) > MAX_RECORDS:
        raise NoResult("failed", f"{stage.name} reported more than {MAX_RECORDS:,} records")
    records = []
    for line in lines:
        try:
            records.append(_record(json.loads(line)))
        except (ValueError, RecursionError) as error:
            text = redact(line[:65536].decode(errors="replace"))[:80]
            raise NoResult("failed", f"{stage.name} reported nonsense, {text!r}: {error}") from None
    return records


def _record(data: Any) -> Record:
    if not isinstance(data, dict):
        raise ValueError("not a JSON object")
    for key, value in data.items():
        if key not in _KEYS:
            raise ValueError(f"unknown key {redact(key)[:40]!r}; {suggest(key, _KEYS)}")
        if key in _COUNTS and (type(value) is not int or not 0 <= value < 1 << 63):
            raise ValueError(f"{key} must be a whole number, and not negative")
        if key in ("point", "facts") and not (
            isinstance(value, dict) and all(map(_is_value, (*value, *value.values())))
        ):
            raise ValueError(f"{key} must map names to numbers or short texts")
        if key == "metrics" and not (
            isinstance(value, dict)
            and all(_is_value(k) and _is_amount(v) for k, v in value.items())
        ):
            raise ValueError("metrics must map names to numbers that are not negative")
        if key == "counters" and not (
            isinstance(value, list)
            and len(value) % 3 == 2
            and all(type(number) is int and _is_amount(number) for number in value)
        ):
            raise ValueError("counters must be two whole numbers, and three for each counter")
        if key == "skip" and not (isinstance(value, str) and _is_value(value)):
            raise ValueError("skip must be a short text")
    if ("bytes" in data or "ns" in data) and not data.get("ns"):
        raise ValueError("a measurement needs ns above 0")
    if data.get("bytes") == 0 and not data.get("ops"):
        raise ValueError("no bytes were moved")
    return Record(**data)


def _is_value(value: object) -> bool:
    if isinstance(value, str):
        return len(value) <= 1000 and value.isprintable()
    if isinstance(value, float):
        return math.isfinite(value)
    return isinstance(value, int) and abs(value) < 1 << 63


def _is_amount(value: Any) -> bool:
    return type(value) in (int, float) and 0 <= value < 1 << 63


def reported_facts(records: list[Record]) -> Params:
    """Gathers the facts of the records that belong to no point of a sweep."""
    return {k: v for record in records if not record.point for k, v in record.facts.items()}


def measurements(outcome: Outcome) -> list[Record]:
    """The last stage that timed anything is believed; every stage adds its facts."""
    stages = [parse_records(stage) for stage in outcome.exits]
    facts = reported_facts([record for records in stages for record in records])
    return _with_facts(_timed(stages, outcome).values(), facts, outcome)


def middle_turns(outcome: Outcome, marks: list[list[int]]) -> list[Record]:
    """Returns each point's middle turn by speed. The first turn only warms up, and is left out.

    `marks` has the length of each stage's report at each request for a turn. Facts and skips count
    whenever they were reported.
    """
    edges = [[0] * len(outcome.exits), *marks, [len(stage.report) for stage in outcome.exits]]
    parts = [
        [
            parse_records(Exit(stage.name, report=stage.report[start:end]))
            for stage, start, end in zip(outcome.exits, starts, ends, strict=True)
        ]
        for starts, ends in pairwise(edges)
    ]
    points: dict[str, list[Record]] = defaultdict(list)
    for stages in parts[2:-1]:
        facts = reported_facts([record for records in stages for record in records])
        for name, record in _timed(stages, outcome).items():
            points[name].append(replace(record, facts=facts | record.facts) if facts else record)
    chosen = {name: sorted(turns, key=_pace)[len(turns) // 2] for name, turns in points.items()}
    untimed = [r for stages in parts for records in stages for r in records if not r.ns]
    chosen |= {cell_name(record.point): record for record in untimed if record.skip}
    return _with_facts(chosen.values(), reported_facts(untimed), outcome)


def _timed(stages: list[list[Record]], outcome: Outcome) -> dict[str, Record]:
    """Returns the measurements and skips, by point, of the last stage that has any."""
    for records, stage in zip(reversed(stages), reversed(outcome.exits), strict=True):
        timed = [record for record in records if record.ns or record.skip]
        by_point = {cell_name(record.point): record for record in timed}
        if len(by_point) < len(timed):
            raise NoResult("failed", f"{stage.name} reported one point twice")
        if timed and max(record.ns for record in timed) > 2 * outcome.wall_ns:
            raise NoResult("failed", f"{stage.name} reported more time than it ran for")
        if timed:
            return by_point
    return {}


def _with_facts(records: Collection[Record], facts: Params, outcome: Outcome) -> list[Record]:
    if not records:
        raise NoResult("failed", f"{outcome.exits[-1].name} reported no measurement")
    return [replace(record, facts=facts | record.facts) for record in records]


def _pace(record: Record) -> float:
    return record.ns / (record.bytes or record.ops or 1)
