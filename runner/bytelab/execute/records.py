"""Parses the JSON lines that workloads report, and believes only well-formed ones."""

import json
import math
from dataclasses import dataclass, field, replace
from typing import Any

from bytelab.execute.process import Exit, Outcome
from bytelab.execute.verdicts import NoResult
from bytelab_analysis.errors import suggest
from bytelab_analysis.model import Params, cell_name

MAX_RECORDS = 100_000
_COUNTS = ("bytes", "ns", "ops", "start_ns")
_KEYS = (*_COUNTS, "point", "facts", "skip")


@dataclass(frozen=True)
class Record:
    bytes: int = 0
    ns: int = 0  # 0 in a record that only carries facts, and in a skip
    ops: int = 0
    start_ns: int = 0
    point: Params = field(default_factory=dict)
    facts: Params = field(default_factory=dict)
    skip: str = ""


def parse_records(stage: Exit) -> list[Record]:
    lines = [line for line in stage.report.splitlines() if line.strip()]
    if len(lines) > MAX_RECORDS:
        raise NoResult("failed", f"{stage.name} reported more than {MAX_RECORDS:,} records")
    records = []
    for line in lines:
        try:
            records.append(_record(json.loads(line)))
        except (ValueError, RecursionError) as error:
            text = line[:80].decode(errors="replace")
            raise NoResult("failed", f"{stage.name} reported nonsense, {text!r}: {error}") from None
    return records


def _record(data: Any) -> Record:
    if not isinstance(data, dict):
        raise ValueError("not a JSON object")
    for key, value in data.items():
        if key not in _KEYS:
            raise ValueError(f"unknown key {key[:40]!r}; {suggest(key, _KEYS)}")
        if key in _COUNTS and (type(value) is not int or not 0 <= value < 1 << 63):
            raise ValueError(f"{key} must be a whole number, and not negative")
        if key in ("point", "facts") and not (
            isinstance(value, dict) and all(map(_is_value, (*value, *value.values())))
        ):
            raise ValueError(f"{key} must map names to numbers or short texts")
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


def reported_facts(records: list[Record]) -> Params:
    """What the records without a point say."""
    return {k: v for record in records if not record.point for k, v in record.facts.items()}


def measurements(outcome: Outcome) -> list[Record]:
    """The last stage that timed anything is believed; every stage adds its facts."""
    stages = [parse_records(stage) for stage in outcome.exits]
    facts = reported_facts([record for records in stages for record in records])
    for records, stage in zip(reversed(stages), reversed(outcome.exits), strict=True):
        timed = [replace(r, facts=facts | r.facts) for r in records if r.ns or r.skip]
        if len({cell_name(record.point) for record in timed}) < len(timed):
            raise NoResult("failed", f"{stage.name} reported one point twice")
        if any(record.ns > 2 * outcome.wall_ns for record in timed):
            raise NoResult("failed", f"{stage.name} reported more time than it ran for")
        if timed:
            return timed
    raise NoResult("failed", f"{outcome.exits[-1].name} reported no measurement")
