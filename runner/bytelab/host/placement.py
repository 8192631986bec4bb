"""Chooses CPUs for the stages of a pipeline."""

import os
from collections.abc import Callable, Sequence
from functools import cached_property

from bytelab.host.sysfs import format_cpu_list
from bytelab.host.topology import Cpu, read_topology
from bytelab_analysis.errors import InputError

_Relation = Callable[[Cpu, Cpu], bool]
_PAIRS: dict[str, tuple[_Relation, str]] = {
    "same-cpu": (lambda a, b: a == b, "a CPU"),
    "sibling": (lambda a, b: a != b and a.core == b.core, "two SMT threads of one core"),
    "same-l3": (
        lambda a, b: a.core != b.core and a.l3 == b.l3 and a.efficiency == b.efficiency,
        "two cores that share an L3",
    ),
    "other-l3": (
        lambda a, b: a.l3 != b.l3 and a.efficiency == b.efficiency,
        "two cores with different L3 caches",
    ),
    "mixed-cores": (lambda a, b: b.efficiency and not a.efficiency, "a P-core and an E-core"),
}
PLACEMENTS = ("auto", "free", *_PAIRS)
_MOST_FOR_PAIRS = 4  # a CPU that is seldom used has a slow clock and cold caches


class NoSuchPlacement(Exception):
    """This machine lacks the CPUs; the message says which."""


class Placer:
    """`given` (--cpus) is taken in its order, even if it mixes kinds of core."""

    def __init__(self, topology: Sequence[Cpu], given: Sequence[int] = ()) -> None:
        by_number = {cpu.number: cpu for cpu in topology}
        if missing := [number for number in given if number not in by_number]:
            raise InputError(
                f"--cpus: CPU {missing[0]} is offline or outside this process's cpuset; "
                f"choose from {format_cpu_list(list(by_number))}"
            )
        self._given = bool(given)
        self.cpus = [by_number[number] for number in given] or sorted(topology, key=_merit)

    @classmethod
    def for_this_process(cls, given: Sequence[int] = ()) -> "Placer":
        return cls(read_topology(_usable_cpus()), given)

    @cached_property
    def pool(self) -> list[int]:
        """The order in which `auto` hands CPUs out: one kind of core, one L3 first, SMT last."""
        if self._given:
            return [cpu.number for cpu in self.cpus]
        first = (self._pair("same-l3") or self.cpus)[0]
        if first.efficiency != self.cpus[0].efficiency:
            first = self.cpus[0]
        alike = [cpu for cpu in self.cpus if cpu.efficiency == first.efficiency]
        leaders = {cpu.core: cpu for cpu in reversed(alike)}
        alike.sort(key=lambda cpu: (leaders[cpu.core] != cpu, cpu.l3 != first.l3))
        return [cpu.number for cpu in alike]

    def place(self, placement: str, stages: int, min_cpus: int = 1) -> list[list[int]]:
        """The CPUs of each stage."""
        if len(self.pool) < min_cpus:
            raise NoSuchPlacement(
                f"needs {min_cpus} CPUs of one kind and has {len(self.pool)}; "
                "widen --cpus or the cpuset, or use a larger machine"
            )
        if placement == "free":
            return [_from(self.pool, stage) for stage in range(stages)]
        if placement == "auto":
            return [[self.pool[stage % len(self.pool)]] for stage in range(stages)]
        pair = self._pair(placement)
        if not pair:
            raise NoSuchPlacement(
                f"needs {_PAIRS[placement][1]}, which the allowed CPUs do not offer; "
                "widen --cpus or the cpuset, or use a machine that has them"
            )
        return [[pair[stage % 2].number] for stage in range(stages)]

    def unpinned(self, stages: int) -> list[list[int]]:
        """Every CPU that a command would have had."""
        allowed = set(self.pool) if self._given else os.sched_getaffinity(0)
        order = [*self.pool, *(cpu.number for cpu in self.cpus if cpu.number not in self.pool)]
        cpus = [number for number in order if number in allowed] or self.pool
        return [_from(cpus, stage) for stage in range(stages)]

    @cached_property
    def for_pairs(self) -> list[int]:
        """The CPUs that serial commands take in turn. All are alike, and near the same memory."""
        by_number = {cpu.number: cpu for cpu in self.cpus}
        first, *others = (by_number[number] for number in self.unpinned(1)[0])
        alike = [c for c in others if (c.efficiency, c.l3) == (first.efficiency, first.l3)]
        return [cpu.number for cpu in (first, *alike)][:_MOST_FOR_PAIRS]

    def _pair(self, placement: str) -> tuple[Cpu, Cpu] | None:
        related = _PAIRS[placement][0]
        return next(((a, b) for a in self.cpus for b in self.cpus if related(a, b)), None)


def _from(cpus: list[int], stage: int) -> list[int]:
    """The same CPUs, led by the one that the stage starts on."""
    first = stage % len(cpus)
    return cpus[first:] + cpus[:first]


def _merit(cpu: Cpu) -> tuple[bool, bool, int, bool, int]:
    """Among equals, CPU 0's core comes last: it tends to take the interrupts."""
    return cpu.efficiency, not cpu.isolated, -cpu.rating, cpu.core == 0, cpu.number


def _usable_cpus() -> set[int]:
    """The affinity mask, and any isolated CPUs, which no default mask includes."""
    allowed = os.sched_getaffinity(0)
    everything = read_topology(range(os.sysconf("SC_NPROCESSORS_CONF")))
    isolated = {cpu.number for cpu in everything if cpu.isolated}
    if not isolated or allowed != {cpu.number for cpu in everything} - isolated:
        return allowed
    os.sched_setaffinity(0, allowed | isolated)  # the kernel leaves out what the cpuset forbids
    usable = os.sched_getaffinity(0)
    os.sched_setaffinity(0, allowed)
    return usable
