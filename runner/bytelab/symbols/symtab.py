"""Finds functions in a file's symbol table.

pyelftools takes seconds over the 100,000 symbols of a program such as node, so the table's records
are unpacked in bulk, and a name is read only when it is asked for.
"""

import bisect
import struct
from collections.abc import Iterator

from bytelab.symbols.elf import Elf

_SYMBOL = struct.Struct("<I2xHQQ")  # of Elf64_Sym: st_name, st_shndx, st_value and st_size


class SymbolTable:
    """A stripped file has only the symbols that it exports."""

    def __init__(self, elf: Elf) -> None:
        stripped = ".symtab" not in elf.sections
        table, names = (".dynsym", ".dynstr") if stripped else (".symtab", ".strtab")
        self._table = elf.section(table) if elf.is_little_64 else b""
        self._names = elf.section(names)
        self._functions = sorted(
            (start, size, name)
            for name, section, start, size in self._records()
            if size and section in elf.code_sections
        )

    def _records(self) -> Iterator[tuple[int, int, int, int]]:
        return _SYMBOL.iter_unpack(b"" if len(self._table) % _SYMBOL.size else self._table)

    def names_at(self, address: int) -> list[str]:
        """Returns each name of the function that spans the address, still mangled.

        The nearest symbol would not do: in a stripped file, it is another function's.
        """
        end = bisect.bisect(self._functions, address, key=lambda function: function[0])
        start, size, _ = self._functions[end - 1] if end else (0, 0, 0)
        if address >= start + size:
            return []
        aliases = self._functions[bisect.bisect_left(self._functions, (start, size)) : end]
        names = (self._names[at : self._names.find(b"\0", at)] for _, _, at in aliases)
        return [name.decode(errors="replace").partition("@")[0] for name in names]  # no version

    def address_of(self, name: str) -> int | None:
        wanted = name.encode() + b"\0"
        found = (start for at, _, start, _ in self._records() if self._names.startswith(wanted, at))
        return next(found, None)
