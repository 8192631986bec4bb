"""Reads a relocatable x86-64 ELF file in bulk: pyelftools takes minutes over a kernel's tables."""

import struct
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

_HEADER = struct.Struct("<6s34xQ12xHH")  # of Elf64_Ehdr: the magic, e_shoff, e_shnum, e_shstrndx
_SECTION = struct.Struct("<IIQ8xQQII16x")  # of Elf64_Shdr: name, type, flags, offset, size, ...
_SYMBOL = struct.Struct("<IBxHQQ")
_RELOCATION = np.dtype([("at", "<i8"), ("type", "<u4"), ("symbol", "<u4"), ("addend", "<i8")])
_SYMTAB, _RELA, _NOBITS, _SYMTAB_SHNDX = 2, 4, 8, 18
_EXECUTABLE, _STRINGS = 0x4, 0x20
_RESERVED, _EXTENDED = 0xFF00, 0xFFFF
_SECTION_SYMBOL, _FILE_SYMBOL = 3, 4
_LOCAL, _WEAK = 0, 2

Table = NDArray[Any]


class Section(NamedTuple):
    name: str
    content: bytes  # with zeros where a relocation applies, and empty for the likes of .bss
    is_code: bool
    has_strings: bool
    relocations: Table  # in the order of `at`


class Symbol(NamedTuple):
    name: str  # empty for a section's own symbol and for the assembler's labels
    section: int  # 0 if it is undefined or absolute
    start: int
    size: int
    is_weak: bool
    file: str  # the source file of a static symbol


class ElfObject:
    """Raises ValueError if `content` is not such a file."""

    def __init__(self, content: bytes) -> None:
        try:
            magic, start, count, names_at = _HEADER.unpack_from(content)
            *_, many, far, _ = _SECTION.unpack_from(content, start)
            headers = content[start : start + (count or many) * _SECTION.size]
            self._rows = list(_SECTION.iter_unpack(headers))
        except struct.error as error:
            raise ValueError("not an ELF file") from error
        if magic != b"\x7fELF\x02\x01":
            raise ValueError("not a 64-bit ELF file")
        self._content = content
        self._section_names = self._part(far if names_at == _EXTENDED else names_at)

    def _part(self, index: int) -> bytes:
        _, kind, _, offset, size, _, _ = self._rows[index]
        return b"" if kind == _NOBITS else self._content[offset : offset + size]

    def _find(self, kind: int) -> list[int]:
        return [index for index, row in enumerate(self._rows) if row[1] == kind]

    @cached_property
    def sections(self) -> list[Section]:
        tables = {self._rows[index][6]: self._part(index) for index in self._find(_RELA)}
        sections = []
        for index, (name, _, flags, *_) in enumerate(self._rows):
            table = np.frombuffer(tables.get(index, b""), _RELOCATION)
            sections.append(
                Section(
                    _string(self._section_names, name),
                    self._part(index),
                    bool(flags & _EXECUTABLE),
                    bool(flags & _STRINGS),
                    table[np.argsort(table["at"], kind="stable")],
                )
            )
        return sections

    @cached_property
    def symbols(self) -> list[Symbol]:
        (table,) = self._find(_SYMTAB)
        names = self._part(self._rows[table][5])
        extended = np.frombuffer(b"".join(map(self._part, self._find(_SYMTAB_SHNDX))), "<u4")
        symbols: list[Symbol] = []
        file = ""
        for at, info, section, start, size in _SYMBOL.iter_unpack(self._part(table)):
            name, binding, kind = _string(names, at), info >> 4, info & 0xF
            if kind == _FILE_SYMBOL or binding != _LOCAL:
                file = name if binding == _LOCAL else ""
            if kind in (_SECTION_SYMBOL, _FILE_SYMBOL) or name.startswith(".L"):
                name = ""
            if section >= _RESERVED:
                section = int(extended[len(symbols)]) if section == _EXTENDED else 0
            symbols.append(Symbol(name, section, start, size, binding == _WEAK, file))
        return symbols


def _string(table: bytes, at: int) -> str:
    return table[at : table.find(b"\0", at)].decode(errors="replace")
