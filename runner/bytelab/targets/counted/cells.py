"""What counting changes about a cell, and how the counter's parts become its samples."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import replace
from math import ceil

from bytelab.targets.counted.copies import copy_facts, why_copies_are_hidden
from bytelab.targets.counted.counter import Part
from bytelab.targets.counted.hidden import Hidden
from bytelab.targets.counted.reach import Reach
from bytelab_analysis.model import OPERATIONS_DONE, Cell, Sample

_LONGEST_MS = 32  # a guest's millisecond is a million instructions, so this is 8 ticks of its timer
_MOST_BYTES = 64 << 20
_MOST_BYTES_MARKED = 8 << 20  # for the lab's own timed parts, in which no start-up is counted
# A boot costs about as much as four of the lab's cells. Those of users can be large.
_CELLS_IN_ONE_BOOT, _CELLS_IN_TWO_BOOTS, _USERS_CELLS_IN_A_BOOT = 8, 40, 6
_SHRUNK = 0.95  # of its usual instructions; set work does not get so low beside a rival
_ON_ONE_CPU = ("auto", "free", "same-cpu")
# A part's marks stand just outside the readings of the clock, which counts instructions too.
_OVERHANG, _OVERHANG_STEPS = 1.1, 2000


def why_not_counted(cell: Cell, has_scratch_disk: bool) -> str:
    if cell.placement not in _ON_ONE_CPU and not cell.placement.startswith("best-"):
        return f"a counted guest has one CPU, so it cannot count the placement {cell.placement}"
    if "@{scratch}" in repr(cell) and not has_scratch_disk:
        return "its scratch files need a kernel with CONFIG_BLK_DEV_RAM=y and CONFIG_EXT4_FS=y"
    return ""


def as_counted(cell: Cell) -> Cell:
    """Work is cut down to what an emulator can do in seconds."""
    most_bytes = _MOST_BYTES_MARKED if cell.timer == "self" and not cell.is_users else _MOST_BYTES
    return replace(
        cell,
        duration_ms=min(cell.duration_ms, _LONGEST_MS),
        bytes=min(cell.bytes, most_bytes) if cell.sized_by_bytes else cell.bytes,
        timer="wall" if cell.timer == "hyperfine" else cell.timer,
        min_cpus=1,
        warmup=0,  # every counted cell gets one run before its rounds
    )


def by_set_up(cells: list[Cell]) -> list[Cell]:
    """Brings together a user's cells that share a set-up, since only one stands at a time."""
    groups: dict[str, list[Cell]] = defaultdict(list)
    for cell in cells:
        groups[repr((cell.prepare, cell.env)) if cell.is_users and cell.prepare else ""].append(
            cell
        )
    return [cell for group in groups.values() for cell in group]


def into_boots(cells: list[Cell]) -> Iterator[list[Cell]]:
    """Which cells share a boot depends on the cells alone, and not on the host or the seed.

    The lab's own are dealt out in turn, so that the boots take about as long as each other. Cells
    that ask for `copies` get another CPU, and so boots of their own.
    """
    for copies in (False, True):
        yield from _into_boots([cell for cell in cells if cell.copies == copies])


def _into_boots(cells: list[Cell]) -> Iterator[list[Cell]]:
    own = [cell for cell in cells if not cell.is_users]
    boots = 2 * ceil(len(own) / _CELLS_IN_TWO_BOOTS) if own[_CELLS_IN_ONE_BOOT:] else len(own[:1])
    yield from (own[first::boots] for first in range(boots))
    experiments: dict[str, list[Cell]] = defaultdict(list)
    for cell in cells:
        if cell.is_users:
            experiments[cell.experiment].append(cell)
    for theirs in map(by_set_up, experiments.values()):
        size = ceil(len(theirs) / ceil(len(theirs) / _USERS_CELLS_IN_A_BOOT))
        yield from (theirs[start : start + size] for start in range(0, len(theirs), size))


def paces_itself(beside_rival: Part, rounds: Sequence[Part]) -> bool:
    """Whether a command did less when most of its time was taken from it."""
    user = [part.user.executions for part in (beside_rival, *rounds)]
    both = [part.user.executions + part.kernel.executions for part in (beside_rival, *rounds)]
    return all(hindered < _SHRUNK * min(usual) for hindered, *usual in (user, both))


def with_counts(
    cell: Cell, samples: list[Sample], parts: list[Part], hidden: Hidden, reach: Reach | None
) -> list[Sample]:
    """The samples of one run of the pipeline. If they are `ok`, they match `parts` in order."""
    measured = [sample for sample in samples if sample.status == "ok"]
    if not measured:
        return samples
    unseen = cell.copies and why_copies_are_hidden(parts, hidden.symbols)
    if reason := unseen or _why_unusable(cell, measured, parts):
        blank = replace(samples[0], bytes=0, ns=0, ops=0, facts={}, metrics={}, of=1)
        blank.scale = None
        return [replace(blank, cell=cell.name, params=cell.params, status="skipped", reason=reason)]
    for sample, part in zip(measured, parts, strict=True):
        kernel = part.kernel
        if sample.scale:  # the whole process was counted, so its counts are for all that it did
            sample.bytes, sample.ops, sample.scale = 0, int(sample.facts[OPERATIONS_DONE]), None
        sample.metrics = {
            "kernel_instructions": kernel.executions,
            "user_instructions": part.user.executions,
            "bulk_bytes": kernel.bulk_bytes + part.user.bulk_bytes,
            **hidden.totals(part),
        }
        sample.reached = reach.of(part) if reach else None
        sample.facts["counted"] = "timed part" if part.timed_part_only else "whole processes"
        if cell.copies:
            sample.facts |= copy_facts(part)
    return samples


def _why_unusable(cell: Cell, samples: list[Sample], parts: list[Part]) -> str:
    if cell.min_cpus > 1 and not any(sample.facts.get("spins") for sample in samples):
        return f"it needs {cell.min_cpus} CPUs, and a counted guest has one"
    if cell.score and (samples[1:] or OPERATIONS_DONE not in samples[0].facts):
        return (
            "a whole process is counted, so it must run one benchmark and say how many operations "
            'it did; read that number with a pattern whose unit is "ops"'
        )
    remedy = "put timed_begin and timed_end around what each record times (docs/counting.md)"
    if len(parts) != len(samples):
        return f"it does not mark the timed part of each of its records; {remedy}"
    for sample, part in zip(samples, parts, strict=True):
        steps = sum(side.executions + side.iterations for side in (part.kernel, part.user))
        if part.timed_part_only and steps > sample.ns * _OVERHANG + _OVERHANG_STEPS:
            return f"it marks more work than it times; {remedy}"
    return ""
