"""Says what code refers to, by names and contents, which stay the same when things move."""

import bisect
import functools
import re
from collections.abc import Hashable, Iterable
from typing import NamedTuple

import numpy as np

from bytelab.kernels.code.elf_object import ElfObject, Section, Table
from bytelab.kernels.code.layout import Layout, Span

_PC_RELATIVE = (2, 4)  # R_X86_64_PC32 and R_X86_64_PLT32
# The bytes of the immediate that follows a RIP-relative address, by the instruction's opcode.
_IMMEDIATE = np.zeros(256, np.int64)
_IMMEDIATE[[0x6B, 0x80, 0x83, 0xC0, 0xC1, 0xC6, 0xF6]] = 1
_IMMEDIATE[[0x69, 0x81, 0xC7, 0xF7]] = 4
# The compiler numbers static variables through a file, so one more renumbers the others.
_NUMBERED = re.compile(r"\.\d+|(?<=^__UNIQUE_ID_)(\w*?)_?\d+\b")
_WORD = 8


class Reference(NamedTuple):
    what: Hashable
    # Places inside functions, as names and offsets. Only a diff can tell whether two correspond.
    landings: tuple[tuple[str, int], ...] = ()


def combined(what: Hashable, parts: Iterable[Reference]) -> Reference:
    whats = [what]
    landings: list[tuple[str, int]] = []
    for part in parts:
        whats.append(part.what)
        landings += part.landings
    return Reference(tuple(whats), tuple(landings))


class References:
    def __init__(self, elf: ElfObject, layout: Layout) -> None:
        self._sections, self._symbols, self._layout = elf.sections, elf.symbols, layout
        self._homes = np.array([symbol.section for symbol in elf.symbols])
        self._starts = np.array([symbol.start for symbol in elf.symbols], np.uint64).astype(int)
        self._offsets = [_offsets(section) for section in elf.sections]
        self._positions = functools.cache(lambda i: self._sections[i].relocations["at"].tolist())
        self._borders = functools.cache(self._find_borders)
        self._contents = functools.cache(self._read_contents)
        self._target = functools.cache(self._find_target)

    def within(self, section: int, start: int, end: int, deep: bool = True) -> list[Reference]:
        """What the relocations in [start, end) refer to; if `deep`, with the data's contents."""
        positions = self._positions(section)
        rows = slice(bisect.bisect_left(positions, start), bisect.bisect_left(positions, end))
        if rows.start == rows.stop:
            return []
        symbols = self._sections[section].relocations["symbol"][rows].tolist()
        offsets = self._offsets[section][rows].tolist()
        return [self._target(*target, deep) for target in zip(symbols, offsets, strict=True)]

    def hashes(self, section: int) -> Table:
        """A hash of what each of a section's relocations refers to."""
        symbols = self._sections[section].relocations["symbol"].tolist()
        targets = list(zip(symbols, self._offsets[section].tolist(), strict=True))
        hashes = {target: hash(self._find_target(*target, True)) for target in set(targets)}
        return np.fromiter(map(hashes.__getitem__, targets), np.int64, len(targets))

    def places(self, section: int) -> tuple[Table, Table]:
        """The section and the offset that each of a section's relocations refers to."""
        symbols = self._sections[section].relocations["symbol"]
        return self._homes[symbols], self._starts[symbols] + self._offsets[section]

    def to_code(self, section: int, at: int) -> Reference:
        if not (function := self._layout.at(section, at)):
            return Reference(self._sections[section].name)
        return Reference(function.name, ((function.name, at - function.start),))

    def _find_target(self, index: int, offset: int, deep: bool) -> Reference:
        symbol = self._symbols[index]
        if not symbol.section:
            return Reference((symbol.name, offset))
        section, at = self._sections[symbol.section], symbol.start + offset
        if section.is_code:
            return self.to_code(symbol.section, at)
        if section.has_strings:
            return Reference(section.content[at : section.content.find(b"\0", at)])
        variable = self._layout.at(symbol.section, symbol.start if symbol.name else at)
        if variable and (symbol.size or not symbol.name):
            name = (_NUMBERED.sub(r"\1", variable.name), at - variable.start)
        else:
            name, variable = (symbol.name, offset if symbol.name else 0), None
        if not deep or (symbol.name and not variable):
            return Reference(name)
        contents = self._contents(symbol.section, *self._extent(symbol.section, at, variable))
        return Reference((name, contents.what), contents.landings)

    def _extent(self, section: int, at: int, variable: Span | None) -> tuple[int, int]:
        """The bytes that count as referred to: all of a constant, and one word of a variable.

        Other sections, such as __bug_table and __dyndbg, hold line numbers.
        """
        name = self._sections[section].name
        if name.startswith(".rodata"):
            if variable:
                return variable.start, variable.end
            borders = self._borders(section)
            return at, borders[min(bisect.bisect(borders, at), len(borders) - 1)]
        if name.startswith(".data") and variable:
            return max(at, variable.start), min(at + _WORD, variable.end)
        return 0, 0

    def _read_contents(self, section: int, start: int, end: int) -> Reference:
        content = self._sections[section].content[start:end].rstrip(b"\0")
        return combined(content, self.within(section, start, end, deep=False))

    def _find_borders(self, section: int) -> list[int]:
        """Where the nameless constants of a section, such as jump tables, must end."""
        borders = {*self._layout.starts(section), len(self._sections[section].content)}
        for index, other in enumerate(self._sections):
            if other.is_code:
                homes, offsets = self.places(index)
                borders.update(offsets[homes == section].tolist())
        return sorted(borders)


def _offsets(section: Section) -> Table:
    """How far each relocation's target is from its symbol.

    In code, a relative address counts from the end of its instruction, which the addend allows for.
    """
    table = section.relocations
    if not section.is_code or not len(table):
        return table["addend"]
    code = np.frombuffer(bytes(3) + section.content, np.uint8)
    before, opcode, modrm = (code[table["at"] + step] for step in range(3))
    immediate = np.where(before == 0x0F, opcode == 0xBA, _IMMEDIATE[opcode])  # 0F BA is bt
    immediate[(immediate == 4) & (before == 0x66)] = 2
    immediate[((opcode & 0xFE) == 0xF6) & (modrm != 0x05)] = 0  # of that group, only test has one
    to_the_end = 4 + immediate * ((modrm & 0xC7) == 0x05)
    offsets: Table = table["addend"] + to_the_end * np.isin(table["type"], _PC_RELATIVE)
    return offsets
