"""Names the kernel's counts by function, and writes them as a cell's profile."""

import functools
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field
from itertools import chain, groupby
from pathlib import Path

from bytelab.install import lab
from bytelab.symbols.binutils import BinutilsError, disassemble_bytes
from bytelab.targets.counted.counter import Part, sites_of
from bytelab.targets.counted.hidden import Hidden
from bytelab.targets.counted.symbols import Symbols
from bytelab_analysis.model import Cell
from bytelab_analysis.perf.layout import (
    KERNEL_MARK,
    CellProfile,
    Instruction,
    Recording,
    file_stem,
    write_lines,
    write_profile,
)
from bytelab_analysis.profiles.load import COUNTED_EVENT
from bytelab_analysis.profiles.stacks import Stacks


@dataclass(frozen=True)
class CountedProfile:
    stacks: Stacks
    hottest: Instruction | None
    timed_part_only: bool
    places: dict[str, dict[str, int]] = field(default_factory=dict)


def make_profile(parts: Sequence[Part], symbols: Symbols, hidden: Hidden) -> CountedProfile:
    sites = list(sites_of(parts))
    own: Counter[tuple[tuple[int, ...], str]] = Counter()
    for calls, block, counts in sites:
        for leaf, instructions in symbols.functions_in(block).items():
            own[calls, leaf] += instructions * counts.executions
    weights: Counter[tuple[str, ...]] = Counter()
    for (calls, leaf), executions in own.items():
        # Retpolines and the filling of the return stack make calls within one function.
        names = groupby([*map(symbols.function, calls), leaf])
        weights[tuple(name + KERNEL_MARK for name, _ in names)] += executions
    return CountedProfile(
        Stacks(+weights),
        _hottest(parts, symbols) if sites else None,
        all(part.timed_part_only for part in parts),
        hidden.by_place(sites),
    )


def save_profile(profile: CountedProfile, cell: Cell, target: str, folder: Path) -> None:
    """One recording stands for all stages, since the counter sees the whole guest."""
    name = f"{file_stem(cell.experiment, cell.name, target)}-0.folded"
    write_lines(folder / name, profile.stacks.folded())
    recording = Recording(
        stage=0,
        program=" | ".join(Path(words[0]).name for words in cell.command),
        file=name,
        event=COUNTED_EVENT,
        samples=None,
        timed_part_only=profile.timed_part_only,
        hottest=profile.hottest,
    )
    no_perf = "perf does not run in a counted guest" if cell.counters else ""
    saved = CellProfile(
        cell.experiment,
        cell.name,
        target,
        cell.params,
        [recording],
        why_no_counters=no_perf,
        places=profile.places,
    )
    write_profile(folder, saved)


def _hottest(parts: Sequence[Part], symbols: Symbols) -> Instruction:
    """Here each iteration of a string instruction counts, or no copy could be the hottest.

    Blocks that overlap end alike, so no instruction runs more often than some block's last.
    """
    endings: Counter[tuple[int, str]] = Counter()
    by_function: Counter[str] = Counter()
    for block, counts in chain.from_iterable(part.by_block.items() for part in parts):
        repeats = max(counts.iterations - counts.executions, 0)
        endings[block.last_address, block.code[-1]] += counts.executions + repeats
        by_function[symbols.function(block.last_address)] += (
            counts.executions * len(block.code) + repeats
        )
    [((address, code), most)] = endings.most_common(1)
    function, offset = symbols.locate(address)
    text, why_not = _disassemble(code)
    return Instruction(
        function,
        offset,
        True,
        most / by_function.total(),
        most / by_function[function],
        text,
        why_not,
    )


@functools.cache
def _disassemble(code: str) -> tuple[str, str]:
    """Returns the instruction's text, or else why it has none.

    The bytes are those that ran, after the kernel had patched in its alternatives.
    """
    try:
        instructions = disassemble_bytes(bytes.fromhex(code), lab.tool_path())
    except BinutilsError as error:
        return "", str(error)
    return (instructions[0][1], "") if instructions else ("", "objdump cannot read x86-64 code")
