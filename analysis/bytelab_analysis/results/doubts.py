"""The premises of a comparison that can fail. With a doubt, it gets no verdict.

Each doubt is one definition: its name, its test, which gives the sentence, and its remedy.
The two that only counted kernels can have, `blind` and `not-exercised`, are tested in counted.py.
"""

from collections.abc import Callable, Iterator
from dataclasses import dataclass

from bytelab_analysis.model import (
    EARLIER_STATUS,
    EXIT_STATUS,
    NATIVE,
    Environment,
    Footprint,
    Sample,
)
from bytelab_analysis.results.result import Result
from bytelab_analysis.units import format_number

Test = Callable[[Result, Result], Iterator[str]]  # of the candidate and its baseline
BLIND, NOT_EXERCISED, UNEQUAL_WORK = "blind", "not-exercised", "unequal-work"
NOT_LOADED = "not-loaded"
_NAMES_SHOWN = 3


@dataclass(frozen=True)
class Doubt:
    name: str
    sentence: str
    remedy: str

    def __str__(self) -> str:
        return f"{self.name}: {self.sentence}; {self.remedy}"


def few(names: list[str]) -> str:
    more = len(names) - _NAMES_SHOWN
    return ", ".join(names[:_NAMES_SHOWN]) + (f" and {more:,} more" if more > 0 else "")


def side_name(side: Result, other: Result) -> str:
    if side.name == other.name and side.target != other.target:
        return side.target
    return f"'{side.name}'" + ("" if side.target == NATIVE else f" under {side.target}")


def _sides(ours: Result, theirs: Result) -> Iterator[tuple[str, Result, Footprint]]:
    for side, other in ((ours, theirs), (theirs, ours)):
        if side.footprint:
            yield side_name(side, other), side, side.footprint


def _same_code(ours: Result, theirs: Result) -> Iterator[str]:
    for name, side, footprint in _sides(ours, theirs):
        if footprint.strays:
            yield f"{name} ran {few(footprint.strays)}, which is not of its own build"
        elif side.tree_unused:
            yield f"no cell used any file of the tree that was built for {name}"
        elif footprint.unopened:
            yield (
                f"no cell opened {few(footprint.unopened)} of {name}, and an installed copy cannot "
                f"be ruled out, as {footprint.unseen}"
            )


def _not_loaded(ours: Result, theirs: Result) -> Iterator[str]:
    for name, _, footprint in _sides(ours, theirs):
        if missing := footprint.not_loaded:
            yield f"{few(missing)} {'were' if missing[1:] else 'was'} not loaded in {name}"


def _ending(sample: Sample) -> str:
    status = str(sample.facts.get(EXIT_STATUS, 0))
    return f"{status} before its last stage" if EARLIER_STATUS in sample.facts else status


def _exit_status(ours: Result, theirs: Result) -> Iterator[str]:
    ended = [(name, sorted(set(map(_ending, side.ok)))) for name, side, _ in _sides(ours, theirs)]
    if len(ended) == 2 and ended[0][1] != ended[1][1]:
        yield ", and ".join(f"{name} exited with {' or '.join(codes)}" for name, codes in ended)


def _unequal_work(ours: Result, theirs: Result) -> Iterator[str]:
    for name, side, footprint in _sides(ours, theirs):
        if footprint.paces_itself and not side.mode.counted:
            yield f"{name} does less work when it gets less time, so its time is not its speed"


def _unequal_counted_work(ours: Result, theirs: Result) -> Iterator[str]:
    for _, side, footprint in _sides(ours, theirs):
        if footprint.paces_itself and side.mode.counted:
            name = side.short_name
            yield f"'{name}' runs for a set time, so its counts are for an unknown amount of work"


def _drift(ours: Result, theirs: Result) -> Iterator[str]:
    for name, side, _ in _sides(ours, theirs):
        if (drift := side.drift) and drift.established:
            move = f"{format_number(drift.factor)}x over {drift.runs:,} runs"
            yield f"the time of {name} moved steadily, to {move}, and the machine's did not"


_DEFINITIONS: list[tuple[str, Test, str]] = [
    (
        "same-code",
        _same_code,
        "name what you build by a relative path, such as ./program, and keep the build's output "
        "inside its tree",
    ),
    (
        NOT_LOADED,
        _not_loaded,
        "give the library's full path, and run a program that is linked dynamically",
    ),
    (
        "exit-status",
        _exit_status,
        "a command that fails may skip its work, so mend it, or compare commands that end alike",
    ),
    (
        UNEQUAL_WORK,
        _unequal_work,
        "read the figure that it prints, with --score (in a file: score), or give it a fixed "
        "amount of work, as Go's -benchtime=1000x does",
    ),
    (
        UNEQUAL_WORK,
        _unequal_counted_work,
        'read how many operations it did, with a score whose unit is "ops", or give it a fixed '
        "amount of work",
    ),
    (
        "drift",
        _drift,
        "reset what it changes before each run, with --prepare (in a file: before_each)",
    ),
]


def unaffected_doubt(result: Result, others: int = 0) -> Doubt | None:
    """The doubt that a cell ran without its environment. It may speak for `others` as well."""
    if not (result.unaffected and (environment := result.environment)):
        return None
    cells = f"'{result.short_name}'"
    cells = f"{others + 1:,} cells, such as {cells}" if others else cells
    sentence = f"{environment.name} was not seen to take effect in {cells} ({result.unaffected})"
    remedy = ", or ".join(_ways_to_take_effect(result, environment))
    return Doubt(NOT_LOADED, sentence, remedy or "judge it by other cells")


def _ways_to_take_effect(result: Result, environment: Environment) -> Iterator[str]:
    cell, footprint = result.planned, result.footprint
    if cell and (own := sorted(cell.env.keys() & environment.env)):
        yield f"set {few(own)} in the cell or in the environment, and not in both"
    elif footprint and footprint.unseen and not footprint.executed:
        yield "run where the lab may use ptrace"
    elif environment.preload or environment.libc:
        yield (
            "run a program that takes its libc and its allocator from shared libraries, "
            "and leave LD_PRELOAD to the environment"
        )
    else:
        if environment.python:
            yield "run a script with python3, named without a folder"
        if environment.rebuilds and cell and cell.is_users:
            yield "build your program in both ways, and compare the two commands"
        elif environment.rebuilds:
            yield "judge it by the lab's C workloads"


def find_doubts(candidate: Result, baseline: Result) -> tuple[Doubt, ...]:
    """The doubts about comparing two results. Only a cell with a footprint can raise one."""
    doubts = {
        name: Doubt(name, sentence, remedy)
        for name, test, remedy in _DEFINITIONS
        if (sentence := next(test(candidate, baseline), None))
    }
    if doubt := unaffected_doubt(candidate) or unaffected_doubt(baseline):
        doubts[NOT_LOADED] = doubt
    return tuple(doubts.values())
