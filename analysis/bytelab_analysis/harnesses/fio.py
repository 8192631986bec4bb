"""Reads fio's normal output and its JSON. The figure is a job's bandwidth in each direction."""

import re
from collections import defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import replace
from typing import Any

from bytelab_analysis.harnesses.reading import (
    BYTE_RATE,
    NUMBER,
    Reading,
    amount,
    json_objects,
    printed,
    short_lines,
    stored,
)

_DIRECTIONS = ("read", "write", "trim", "mixed")
_JOB = re.compile(r"(.+?): \(groupid=(\d+), jobs=\d+\): err= *(\d+)")
_DIRECTION = re.compile(rf"({'|'.join(_DIRECTIONS)}) ?: ")
_BANDWIDTH = re.compile(rf"\b(BW|bw)=({NUMBER}) ?([kKMGT]?)(i?)B/s")
_IOPS = re.compile(rf"\b(?:IOPS|iops)=({NUMBER})([kM]?)")
_END_OF_RUN = "Run status group 0"
_PERCENTILES = {"latency_p50_ns": "50.000000", "latency_p99_ns": "99.000000"}


def read(text: str) -> list[Reading]:
    runs = [_from_json(document) for document in json_objects(text, "fio version")]
    runs = runs or [_from_text(report) for report in text.split(_END_OF_RUN)]
    return [reading for run in runs for reading in _clones_together(run)]


def _from_json(document: dict[str, Any]) -> Iterator[Reading]:
    for job in document.get("jobs") or document.get("client_stats", []):
        name, scope = job["jobname"], f"group-{job.get('groupid', 0)}"
        if job.get("error"):
            yield Reading(name, scope=scope, problem=f"the job ended with error {job['error']}")
            continue
        for direction in _DIRECTIONS:
            if not (own := job.get(direction, {})).get("io_bytes"):
                continue
            rate = stored(own["bw_bytes"]) if "bw_bytes" in own else stored(own["bw"], 1024)
            latencies, ns = (own["clat_ns"], 1) if "clat_ns" in own else (own.get("clat", {}), 1000)
            known = latencies.get("percentile", {})
            metrics = {k: stored(known[p], ns) for k, p in _PERCENTILES.items() if p in known}
            metrics["iops"] = stored(own["iops"])
            yield Reading(f"{name}/{direction}", rate, BYTE_RATE, scope, metrics)


def _from_text(report: str) -> Iterator[Reading]:
    name = scope = ""
    for line in map(str.strip, short_lines(report)):
        if job := _JOB.match(line):
            name, scope = job[1], f"group-{job[2]}"
            if int(job[3]):
                yield Reading(name, scope=scope, problem=f"the job ended with error {job[3]}")
                name = ""
        elif name and (direction := _DIRECTION.match(line)) and (rate := _BANDWIDTH.search(line)):
            # Before version 3, fio wrote `bw=`, and KB for 1,024 bytes.
            base = 1024 if rate[4] or rate[1] == "bw" else 1000
            factor = base ** " KMGT".index(rate[3].upper() or " ")
            iops = _IOPS.search(line)
            metrics = {"iops": amount(iops[1], 1000 ** " kM".index(iops[2] or " "))} if iops else {}
            whole = f"{name}/{direction[1]}"
            yield printed(whole, rate[2], BYTE_RATE, factor, scope=scope, metrics=metrics)


def _clones_together(readings: Iterable[Reading]) -> Iterator[Reading]:
    """The copies that numjobs makes run at once, so their rates add up. Percentiles do not."""
    jobs: dict[tuple[str, str], list[Reading]] = defaultdict(list)
    for reading in readings:
        jobs[reading.name, reading.scope].append(reading)
    for clones in jobs.values():
        if len(clones) == 1:
            yield clones[0]
        else:
            iops = sum(clone.metrics.get("iops", 0) for clone in clones)
            yield replace(clones[0], value=sum(c.value for c in clones), metrics={"iops": iops})
