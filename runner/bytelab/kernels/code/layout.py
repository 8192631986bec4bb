"""Divides an object's sections into the functions and variables that its symbols name."""

import bisect
import itertools
from collections import defaultdict
from typing import NamedTuple

from bytelab.kernels.code.elf_object import ElfObject, Symbol

# Their code is copied over, or jumped to from, the sites of alternatives, and counts there.
_OUT_OF_LINE = (".altinstr_", ".discard")
_PADDING = ("__pfx_", "__cfi_")  # what stands before a function, for the kernel to patch


class Span(NamedTuple):
    name: str
    section: int
    start: int
    end: int
    file: str


class Layout:
    def __init__(self, elf: ElfObject) -> None:
        named: defaultdict[int, dict[int, list[Symbol]]] = defaultdict(dict)
        for symbol in elf.symbols:
            if symbol.name and symbol.section:
                named[symbol.section].setdefault(symbol.start, []).append(symbol)
        self._spans: dict[int, list[Span]] = {}
        self.functions: list[Span] = []
        for index, aliases in named.items():
            section = elf.sections[index]
            if not section.is_code:
                sized = (_first(aliases[start]) for start in sorted(aliases))
                self._spans[index] = [_span(s, s.start + s.size) for s in sized if s.size]
            elif not section.name.startswith(_OUT_OF_LINE):
                self._spans[index] = _functions(aliases, len(section.content))
                self.functions += self._spans[index]
        self._by_name: defaultdict[str, list[Span]] = defaultdict(list)
        for function in self.functions:
            self._by_name[function.name].append(function)
        self._link_order = [_link_order(section.name) for section in elf.sections]
        self._starts = {i: [span.start for span in spans] for i, spans in self._spans.items()}

    def namesakes(self, name: str) -> list[Span]:
        return sorted(
            self._by_name[name], key=lambda f: (self._link_order[f.section], f.section, f.start)
        )

    def starts(self, section: int) -> list[int]:
        return self._starts.get(section, [])

    def at(self, section: int, offset: int) -> Span | None:
        index = bisect.bisect(self.starts(section), offset) - 1
        if index >= 0 and offset < (span := self._spans[section][index]).end:
            return span
        return None


def _link_order(section: str) -> int:
    """Where the kernel's linker script puts a section, among those with static functions."""
    return {".init.text": 2, ".exit.text": 3}.get(section, section != ".text")


def _functions(aliases: dict[int, list[Symbol]], size: int) -> list[Span]:
    """Each label of assembly code starts a function of its own, as it does in /proc/kallsyms."""
    functions = []
    for start, following in itertools.pairwise([*sorted(aliases), size]):
        symbol = _first(aliases[start])
        end = min(following, start + symbol.size) if symbol.size else following
        if start < end and not symbol.name.startswith(_PADDING):
            functions.append(_span(symbol, end))
    return functions


def _span(symbol: Symbol, end: int) -> Span:
    return Span(symbol.name, symbol.section, symbol.start, end, symbol.file)


def _first(aliases: list[Symbol]) -> Symbol:
    return aliases[0] if len(aliases) == 1 else min(aliases, key=_kallsyms_order)


def _kallsyms_order(symbol: Symbol) -> tuple[bool, bool, int, str]:
    """The order in which scripts/kallsyms.c lists the names of one address."""
    name = symbol.name
    marks_a_section = name.startswith(("__start_", "__stop_", "__end_")) or (
        name.startswith("__") and name.endswith(("_start", "_end"))
    )
    return symbol.is_weak, marks_a_section, len(name) - len(name.lstrip("_")), name
