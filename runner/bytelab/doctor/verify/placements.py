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
from bytelab.host.sysfs import format_cpu_list, parse_cpu_list, read, read_int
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
    is_atom: bool
    speeds: list[int]  # by each of _SPEEDS

    def is_twin_of(self, other: "_Cpu") -> bool:
        return (self.is_atom, self.speeds) == (other.is_atom, other.speeds)

    def outclasses(self, other: "_Cpu") -> bool:
        """Favoured cores of one design rate a few percent above their peers."""
        faster = (
            ours > 1.1 * theirs for ours, theirs in zip(self.speeds, other.speeds, strict=True)
        )
        return not self.is_atom and (other.is_atom or any(faster))


_RELATIONS: dict[str, tuple[str, Callable[[_Cpu, _Cpu], bool]]] = {
    "auto": ("two cores", lambda a, b: b.number not in a.core),
    "same-cpu": ("one CPU", lambda a, b: a.number == b.number),
    "sibling": ("two threads of one core", lambda a, b: a != b and b.number in a.core),
    "same-l3": ("two cores of one L3", lambda a, b: b.number in a.l3 and b.number not in a.core),
    "other-l3": ("cores of two L3 caches", lambda a, b: b.number not in a.l3),
    "mixed-cores": ("a P-core and an E-core", _Cpu.outclasses),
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
        # CPUs that differ in speed may or may not count as two kinds, so only twins are owed.
        owed = ((a, b) for a, b in product(cpus, repeat=2) if a.is_twin_of(b) and related(a, b))
        if sample.status == "ok":
            right, seen = _where(sample, cpus, in_guest)
        elif pair := next(owed, None):
            right = False
            seen = f"skipped, though CPUs {pair[0].number} and {pair[1].number} would do"
        else:
            yield Finding(subject, "not checked", sample.reason)
            continue
        yield judged(subject, right, seen, f"the stages are pinned to {words}")


def _where(sample: Sample, offered: Sequence[_Cpu], in_guest: bool) -> tuple[bool, str]:
    """Whether the stages ran as their placement says, and where that was."""
    if loose := [text for stage in _STAGES if (text := _not_pinned(sample, stage))]:
        return False, "; ".join(loose)
    numbers = [int(sample.facts[f"{stage}_ended_on"]) for stage in _STAGES]
    a, b = (offered[number] if in_guest else _cpu(number) for number in numbers)
    name, seen = sample.cell, f"CPUs {a.number} and {b.number}"
    related = _RELATIONS[name][1]
    if (recorded := sample.facts.get("cpus")) != format_cpu_list(numbers):
        return False, f"{seen}, but the run records {recorded}"
    if a.is_atom != b.is_atom and name != "mixed-cores":
        return False, f"{seen}, which are a P-core and an E-core"
    has_peer = related(a, b) or any(a.is_twin_of(cpu) and related(a, cpu) for cpu in offered)
    if name == "auto" and not has_peer:
        return True, f"{seen}, as there is no second core of that kind"
    return related(a, b), seen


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
    return _Cpu(
        number,
        listed(folder / "topology/thread_siblings_list") or [number],
        listed(sharing) or list(range(os.sysconf("SC_NPROCESSORS_CONF"))),
        number in listed(SYSFS / "devices/cpu_atom/cpus"),
        [read_int(folder / name) or 0 for name in _SPEEDS],
    )
