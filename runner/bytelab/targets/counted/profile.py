"""Names the kernel's counts by function, and writes them as a cell's profile."""

import bisect
import functools
import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import groupby
from pathlib import Path

from bytelab.install import lab
from bytelab.symbols.binutils import BinutilsError, disassemble_bytes
from bytelab.targets.counted.counter import Part, sites_of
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

_UNKNOWN = "[unknown]"
_ENDS = ("_etext", "_einittext")  # past them lies code that the kernel made while it ran


class Symbols:
    def __init__(self, kallsyms: str) -> None:
        names: dict[int, str] = {}
        for address, name in re.findall(r"^(\w+) [tTwW] (\S+)", kallsyms, re.MULTILINE):
            # Of the names of one address, the kernel lists the most telling first.
            names.setdefault(int(address, 16), _UNKNOWN if name in _ENDS else name)
        self._starts, self._names = zip(*sorted({0: _UNKNOWN, **names}.items()), strict=True)
        self.frame = functools.cache(lambda address: self.locate(address)[0] + KERNEL_MARK)

    def locate(self, address: int) -> tuple[str, int]:
        """Returns the function that holds the address, and the offset in it."""
        index = bisect.bisect_right(self._starts, address) - 1
        return self._names[index], address - self._starts[index]


@dataclass(frozen=True)
class CountedProfile:
    stacks: Stacks
    hottest: Instruction | None
    timed_part_only: bool


def make_profile(parts: Sequence[Part], symbols: Symbols) -> CountedProfile:
    own: Counter[tuple[tuple[int, ...], str]] = Counter()
    steps: Counter[tuple[int, str]] = Counter()
    for site in sites_of(parts):
        own[site.calls, symbols.frame(site.address)] += site.counts.executions
        steps[site.address, site.code] += max(site.counts.executions, site.counts.iterations)
    weights: Counter[tuple[str, ...]] = Counter()
    for (calls, leaf), executions in own.items():
        # Retpolines and the filling of the return stack make calls within one function.
        frames = groupby([*map(symbols.frame, calls), leaf])
        weights[tuple(frame for frame, _ in frames)] += executions
    hottest = _hottest(steps, symbols) if steps else None
    return CountedProfile(Stacks(+weights), hottest, all(part.timed_part_only for part in parts))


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
        cell.experiment, cell.name, target, cell.params, [recording], why_no_counters=no_perf
    )
    write_profile(folder, saved)


def _hottest(steps: Counter[tuple[int, str]], symbols: Symbols) -> Instruction:
    """Here each iteration of a string instruction counts, or no copy could be the hottest."""
    [((address, code), most)] = steps.most_common(1)
    function, offset = symbols.locate(address)
    in_function = sum(
        n for (at, _), n in steps.items() if symbols.frame(at) == function + KERNEL_MARK
    )
    text, why_not = _disassemble(code)
    return Instruction(
        function, offset, True, most / steps.total(), most / in_function, text, why_not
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
