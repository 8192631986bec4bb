"""Chooses CPUs for the stages of a pipeline."""

import os
import re
from collections.abc import Callable, Iterable, Sequence
from functools import cached_property

from bytelab.host.sysfs import format_cpu_list
from bytelab.host.topology import Cpu, usable_cpus
from bytelab_analysis.errors import InputError
from bytelab_analysis.model import Cell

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
_BEST = re.compile(r"best-([1-9][0-9]{0,3})")
_MOST_FOR_PAIRS = 4  # a CPU that is seldom used has a slow clock and cold caches


class NoSuchPlacement(Exception):
    """This machine lacks the CPUs; the message says which."""


def is_placement(name: str) -> bool:
    return name in PLACEMENTS or bool(_BEST.fullmatch(name))


def named_cpus(stages: Sequence[list[int]]) -> str:
    """Each stage's CPU, or all those that the stages share."""
    return format_cpu_list(stages[0] if stages[0][1:] else [cpu for [cpu] in stages])


class Placer:
    """`given` (--cpus) is taken in its order, even if it mixes kinds of core."""

    def __init__(self, topology: Sequence[Cpu], given: Sequence[int] = ()) -> None:
        self._by_number = by_number = {cpu.number: cpu for cpu in topology}
        if missing := [number for number in given if number not in by_number]:
            raise InputError(
                f"--cpus: CPU {missing[0]} is offline or outside this process's cpuset; "
                f"choose from {format_cpu_list(list(by_number))}"
            )
        self._given = bool(given)
        self.cpus = [by_number[number] for number in given] or sorted(topology, key=_merit)

    @classmethod
    def for_this_process(cls, given: Sequence[int] = ()) -> "Placer":
        return cls(usable_cpus(), given)

    @cached_property
    def pool(self) -> list[int]:
        """The order in which `auto` hands CPUs out: one kind of core, nearest first, SMT last."""
        if self._given:
            return [cpu.number for cpu in self.cpus]
        first = (_pair("same-l3", self.cpus) or self.cpus)[0]
        if first.efficiency != self.cpus[0].efficiency:
            first = self.cpus[0]
        alike = [cpu for cpu in self.cpus if cpu.efficiency == first.efficiency]
        leaders = {cpu.core: cpu for cpu in reversed(alike)}
        alike.sort(key=lambda c: (leaders[c.core] != c, c.node != first.node, c.l3 != first.l3))
        return [cpu.number for cpu in alike]

    def place(self, placement: str, stages: int, min_cpus: int = 1) -> list[list[int]]:
        """The CPUs of each stage."""
        if len(self.pool) < min_cpus:
            raise NoSuchPlacement(
                f"needs {min_cpus} CPUs of one kind and has {len(self.pool)}; "
                "widen --cpus or the cpuset, or use a larger machine"
            )
        if placement == "free":
            return [_from(self._balanced(min_cpus), stage) for stage in range(stages)]
        if best := _BEST.fullmatch(placement):
            return [_from(self.pool[: int(best[1])], stage) for stage in range(stages)]
        if placement == "auto":
            return [[self.pool[stage % len(self.pool)]] for stage in range(stages)]
        pair = _pair(placement, self._in_order)
        if not pair:
            raise NoSuchPlacement(
                f"needs {_PAIRS[placement][1]}, which the allowed CPUs do not offer; "
                "widen --cpus or the cpuset, or use a machine that has them"
            )
        return [[pair[stage % 2].number] for stage in range(stages)]

    def for_cell(self, cell: Cell, stages: int, timed: bool = True) -> list[list[int]]:
        """The CPUs of each stage of a cell's command, or of one of its untimed pipelines.

        A user's untimed commands, such as a parallel build or a server, are never pinned. The lab's
        own always are, so that the files which its cells share are cached on their node.
        """
        if cell.is_users and cell.placement == "free":
            self.place("auto", stages, cell.min_cpus)  # refuses too small a machine
            return self.unpinned(stages)
        cpus = self.place(cell.placement, stages, cell.min_cpus)
        if timed:
            return cpus
        return self.unpinned(stages) if cell.is_users else self.place("auto", stages)

    def unpinned(self, stages: int) -> list[list[int]]:
        """Every CPU that a command would have had."""
        allowed = set(self.pool) if self._given else os.sched_getaffinity(0)
        cpus = [cpu.number for cpu in self._in_order if cpu.number in allowed] or self.pool
        return [_from(cpus, stage) for stage in range(stages)]

    @cached_property
    def for_pairs(self) -> list[int]:
        """The CPUs that serial commands take in turn. All are alike, and near the same memory."""
        cpus = [self._by_number[number] for number in self.unpinned(1)[0]]
        kinds = [(cpu.efficiency, cpu.l3, cpu.node) for cpu in cpus]
        alike = [cpu.number for cpu, kind in zip(cpus, kinds, strict=True) if kind == kinds[0]]
        return alike[:_MOST_FOR_PAIRS]

    def nodes(self, cpus: Iterable[int]) -> set[int]:
        return {self._by_number[number].node for number in cpus}

    def isolated(self, cpus: Iterable[int]) -> list[int]:
        return [number for number in cpus if self._by_number[number].isolated]

    @cached_property
    def _in_order(self) -> list[Cpu]:
        """The pool, then the other kinds of core. So every placement starts where `auto` does."""
        return list(dict.fromkeys([*(self._by_number[n] for n in self.pool), *self.cpus]))

    def _balanced(self, min_cpus: int) -> list[int]:
        """The pool without its isolated CPUs, where all threads would stay on the first."""
        isolated = self.isolated(self.pool) if self.pool[1:] else []
        cpus, needed = [number for number in self.pool if number not in isolated], max(min_cpus, 2)
        if isolated and len(cpus) < needed:
            raise NoSuchPlacement(
                f"needs {needed} CPUs that are not isolated, for the scheduler to spread its "
                f"threads over, and has {len(cpus)}; widen --cpus or the cpuset, or isolate fewer"
            )
        return cpus


def _pair(placement: str, cpus: Sequence[Cpu]) -> tuple[Cpu, Cpu] | None:
    related = _PAIRS[placement][0]
    return next(((a, b) for a in cpus for b in cpus if related(a, b)), None)


def _from(cpus: list[int], stage: int) -> list[int]:
    """The same CPUs, led by the one that the stage starts on."""
    first = stage % len(cpus)
    return cpus[first:] + cpus[:first]


def _merit(cpu: Cpu) -> tuple[bool, bool, int, bool, int]:
    """Among equals, CPU 0's core comes last: it tends to take the interrupts."""
    return cpu.efficiency, not cpu.isolated, -cpu.rating, cpu.core == 0, cpu.number
