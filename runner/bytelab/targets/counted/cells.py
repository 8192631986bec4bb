"""What counting changes about a cell, and how the counter's parts become its samples."""

from collections import defaultdict
from dataclasses import replace

from bytelab.targets.counted.counter import Part
from bytelab_analysis.model import OPERATIONS_DONE, Cell, Sample

# A guest's millisecond is a million instructions, so these hold 10 and 25 ticks of the timer.
_LONGEST_MS, _PIPELINE_MS = 40, 100
_MOST_BYTES = 64 << 20
_ON_ONE_CPU = ("auto", "free", "same-cpu")
# A part's marks stand just outside the readings of the clock, which counts instructions too.
_OVERHANG, _OVERHANG_STEPS = 1.1, 2000


def why_not_counted(cell: Cell, has_scratch_disk: bool) -> str:
    if cell.placement not in _ON_ONE_CPU:
        return f"a counted guest has one CPU, so it cannot count the placement {cell.placement}"
    if "@{scratch}" in repr(cell) and not has_scratch_disk:
        return "its scratch files need a kernel with CONFIG_BLK_DEV_RAM=y and CONFIG_EXT4_FS=y"
    return ""


def as_counted(cell: Cell) -> Cell:
    """Work is cut down to what an emulator can do in seconds.

    A pipeline always gets longer, since what its pipes hold at either end of the timed
    part is counted for one of its stages only.
    """
    is_pipeline = len(cell.command) > 1 and cell.duration_ms
    return replace(
        cell,
        duration_ms=_PIPELINE_MS if is_pipeline else min(cell.duration_ms, _LONGEST_MS),
        bytes=min(cell.bytes, _MOST_BYTES) if cell.sized_by_bytes else cell.bytes,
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


def with_counts(cell: Cell, samples: list[Sample], parts: list[Part]) -> list[Sample]:
    """The samples of one run of the pipeline. If they are `ok`, they match `parts` in order."""
    measured = [sample for sample in samples if sample.status == "ok"]
    if not measured:
        return samples
    if reason := _why_unusable(cell, measured, parts):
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
        }
        sample.facts["counted"] = "timed part" if part.timed_part_only else "whole processes"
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
