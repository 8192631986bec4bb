"""Checks each placement by where its stages say that they ran.

It reads sysfs by itself, since a mistake in `host.topology` must not be able to confirm itself.
"""

import os
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import product
from pathlib import Path

from bytelab.doctor.verify.findings import Finding, judged
from bytelab.doctor.verify.runs import carry_out, own_cell, plan_of, work
from bytelab.host.sysfs import parse_cpu_list, read
from bytelab_analysis.model import Cell, Sample

SYSFS = Path("/sys")
_STAGES = ("first", "second")
_BUSY_MS = 30  # long enough for the scheduler to move a stage that is not pinned
_SPEEDS = ("cpu_capacity", "cpufreq/cpuinfo_max_freq", "acpi_cppc/highest_perf")


@dataclass(frozen=True)
class _Cpu:
    number: int
    core: list[int]  # the CPUs of its core
    l3: list[int]  # those that share its L3, or its package where it has none
    kind: tuple[object, ...]


_RELATIONS: dict[str, tuple[str, Callable[[_Cpu, _Cpu], bool]]] = {
    "auto": ("two cores", lambda a, b: b.number not in a.core),
    "same-cpu": ("one CPU", lambda a, b: a.number == b.number),
    "sibling": ("two threads of one core", lambda a, b: a != b and b.number in a.core),
    "same-l3": ("two cores of one L3", lambda a, b: b.number in a.l3 and b.number not in a.core),
    "other-l3": ("cores of two L3 caches", lambda a, b: b.number not in a.l3),
    "mixed-cores": ("cores of two kinds", lambda a, b: a.kind != b.kind),
}


def check_placements(folder: Path) -> Iterator[Finding]:
    samples = carry_out(plan_of(placed_cells()), folder).samples
    yield from judge_placements(samples, sorted(os.sched_getaffinity(0)))


def placed_cells(busy_ms: int = _BUSY_MS) -> list[Cell]:
    stages = [work(loops=1000, time=busy_ms, stage=stage) for stage in _STAGES]
    return [replace(own_cell(name, *stages), placement=name) for name in _RELATIONS]


def judge_placements(
    samples: Sequence[Sample], offered: Sequence[int], in_guest: bool = False
) -> Iterator[Finding]:
    """`offered` has the host's CPUs that the trials could use. A guest numbers them from 0."""
    by_name, cpus = {sample.cell: sample for sample in samples}, [*map(_cpu, offered)]
    for name, (words, related) in _RELATIONS.items():
        sample, subject = by_name[name], f"placement {name}"
        expected = f"the stages are pinned to {words}"
        # CPUs that differ in speed may or may not count as two kinds, so only like ones are owed.
        pairs = ((a, b) for a, b in product(cpus, repeat=2) if a.kind == b.kind and related(a, b))
        owed = next(pairs, None)
        if sample.status != "ok" and owed:
            seen = f"it was skipped, though CPUs {owed[0].number} and {owed[1].number} would do"
            yield Finding(subject, "FAILED", f"{seen}: {sample.reason}", expected)
        elif sample.status != "ok":
            yield Finding(subject, "not checked", sample.reason)
        elif loose := [text for stage in _STAGES if (text := _not_pinned(sample, stage))]:
            yield Finding(subject, "FAILED", "; ".join(loose), expected)
        else:
            numbers = [int(sample.facts[f"{stage}_ended_on"]) for stage in _STAGES]
            a, b = (_cpu(offered[number] if in_guest else number) for number in numbers)
            recorded = str(sample.facts.get("cpus"))
            seen = f"CPUs {a.number} and {b.number}"
            if not (as_recorded := recorded == ",".join(map(str, numbers))):
                seen += f", but the run records {recorded}"
            has_peer = related(a, b) or any(c.kind == a.kind and related(a, c) for c in cpus)
            if name == "auto" and not has_peer:
                yield judged(subject, as_recorded, seen, "the stages are pinned to the only core")
            else:
                yield judged(subject, as_recorded and related(a, b), seen, expected)


def _not_pinned(sample: Sample, stage: str) -> str:
    began, ended, allowed = (
        sample.facts[f"{stage}_{fact}"] for fact in ("began_on", "ended_on", "allowed")
    )
    if began == ended and allowed == 1:
        return ""
    return f"the {stage} stage began on CPU {began}, ended on {ended}, and was allowed {allowed}"


def _cpu(number: int) -> _Cpu:
    def listed(path: Path) -> list[int]:
        return parse_cpu_list(read(path) or "")

    folder = SYSFS / f"devices/system/cpu/cpu{number}"
    third = [cache for cache in folder.glob("cache/index*") if read(cache / "level") == "3"]
    sharing = third[0] / "shared_cpu_list" if third else folder / "topology/core_siblings_list"
    is_atom = number in listed(SYSFS / "devices/cpu_atom/cpus")
    return _Cpu(
        number,
        listed(folder / "topology/thread_siblings_list") or [number],
        listed(sharing) or list(range(os.sysconf("SC_NPROCESSORS_CONF"))),
        (is_atom, *(read(folder / name) for name in _SPEEDS)),
    )
