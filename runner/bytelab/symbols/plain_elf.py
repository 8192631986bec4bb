"""Finds an ELF file's sections with the standard library, for the code that guests run.

`elf.py` reads more, and more kinds of file, but needs pyelftools.
"""

import contextlib
import os
import struct
from collections.abc import Iterable
from typing import NamedTuple

_LITTLE_64 = b"\x7fELF\x02\x01"
_HEADER = struct.Struct("<6s34xQ12xHH")  # of Elf64_Ehdr: the magic, e_shoff, e_shnum, e_shstrndx
_SECTION = struct.Struct("<I12xQQQ24x")  # of Elf64_Shdr: sh_name, sh_addr, sh_offset, sh_size
_SYMBOL = struct.Struct("<I2xH16x")  # of Elf64_Sym: st_name, st_shndx


class SectionHeader(NamedTuple):
    address: int
    offset: int
    size: int


def section_headers(path: str) -> dict[str, SectionHeader]:
    """A file that is missing, damaged or not 64-bit little-endian ELF has none."""
    with contextlib.suppress(struct.error, IndexError):
        magic, start, count, names_at = _HEADER.unpack(read_part(path, 0, _HEADER.size))
        if magic == _LITTLE_64:
            rows = list(_SECTION.iter_unpack(read_part(path, start, count * _SECTION.size)))
            names = read_part(path, *rows[names_at][2:])
            return {
                names[at : names.find(b"\0", at)].decode(errors="replace"): SectionHeader(*rest)
                for at, *rest in rows
            }
    return {}


def dynamic_symbols(path: str, names: Iterable[str]) -> dict[str, bool]:
    """Whether the file defines it, for each of these names that it exports or imports."""
    sections = section_headers(path)
    if not {".dynsym", ".dynstr"} <= sections.keys():
        return {}
    table, strings = (read_part(path, *sections[name][1:]) for name in (".dynsym", ".dynstr"))
    wanted = {name.encode() + b"\0": name for name in names}
    return {
        name: bool(section)
        for at, section in _SYMBOL.iter_unpack(table[: len(table) - len(table) % _SYMBOL.size])
        for text, name in wanted.items()
        if strings.startswith(text, at)
    }


def read_part(path: str, offset: int, size: int) -> bytes:
    """Returns nothing unless `path` is a plain file that holds all of those bytes."""
    with contextlib.suppress(OSError):
        if os.path.isfile(path) and offset + size <= os.path.getsize(path):
            with open(path, "rb") as file:
                return os.pread(file.fileno(), size, offset)
    return b""
