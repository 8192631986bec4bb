"""Reads an ELF file's segments and sections, with pyelftools."""

import contextlib
import os
from typing import NamedTuple

from elftools.elf.constants import SH_FLAGS
from elftools.elf.elffile import ELFFile


class Extent(NamedTuple):
    """Where a segment or a section lies, in the file and in memory."""

    offset: int
    address: int
    size: int


class Elf:
    """A file that is missing, cut short or not ELF has no segments and no sections.

    Only the headers are read at first, and the file is not kept open.
    """

    def __init__(self, path: str) -> None:
        self.path = path
        self.segments: list[Extent] = []  # those that are loaded
        self.sections: dict[str, Extent] = {}
        self.code_sections: set[int] = set()  # by number, as symbols name them
        self.is_little_64 = False
        if os.path.isfile(path):  # opening a FIFO would block
            # On a damaged file, pyelftools raises errors of many types besides its own.
            with contextlib.suppress(Exception), open(path, "rb") as file:
                self._read_headers(ELFFile(file))

    def _read_headers(self, elf: ELFFile) -> None:
        sections, segments = list(elf.iter_sections()), list(elf.iter_segments("PT_LOAD"))
        self.segments = [Extent(s["p_offset"], s["p_vaddr"], s["p_filesz"]) for s in segments]
        self.is_little_64 = elf.little_endian and elf.elfclass == 64
        for number, section in enumerate(sections):
            extent = Extent(section["sh_offset"], section["sh_addr"], section["sh_size"])
            self.sections.setdefault(section.name, extent)
            if section["sh_flags"] & SH_FLAGS.SHF_EXECINSTR:
                self.code_sections.add(number)

    def address_of(self, file_offset: int) -> int | None:
        for offset, address, size in self.segments:
            if offset <= file_offset < offset + size:
                return address + file_offset - offset
        return None

    def section(self, name: str) -> bytes:
        """Returns the section's bytes, or none if the file lacks it."""
        extent = self.sections.get(name)
        return self._read(extent.offset, extent.size) if extent else b""

    def loaded_from(self, start: int) -> bytes:
        """Returns the bytes from an address to the end of its segment."""
        for offset, address, size in self.segments:
            if 0 <= (within := start - address) < size:
                return self._read(offset + within, size - within)
        return b""

    def _read(self, offset: int, size: int) -> bytes:
        with contextlib.suppress(OSError), open(self.path, "rb") as file:
            if offset + size <= os.fstat(file.fileno()).st_size:
                return os.pread(file.fileno(), size, offset)
        return b""
