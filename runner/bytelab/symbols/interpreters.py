"""The file that the kernel opens to start a program. No system call shows it. Standard library."""

import os
import struct
from typing import IO

_FIRST_LINE = 256  # as much as Linux reads
_ELF_64 = b"\x7fELF\x02\x01"
_PT_INTERP = 3
_MAX_PATH = 4096


def interpreter(program: str, scripts_only: bool = False) -> list[str]:
    """The words after a script's #!, or a binary's dynamic loader. Empty if it has neither."""
    try:
        with open(program, "rb") as file:
            start = file.read(_FIRST_LINE)
            if start.startswith(b"#!"):
                return [os.fsdecode(word) for word in start[2:].partition(b"\n")[0].split()]
            return _loader(file, start) if start.startswith(_ELF_64) and not scripts_only else []
    except (OSError, ValueError, struct.error):
        return []


def interpreters(program: str) -> list[str]:
    """Its interpreter, that one's own, and so on, each spelt as the kernel looks it up."""
    found: list[str] = []
    while (words := interpreter(program)) and words[0].startswith("/") and words[0] not in found:
        program = words[0]
        found.append(program)
    return found


def _loader(file: IO[bytes], header: bytes) -> list[str]:
    table, entry_size, entries = struct.unpack_from("<Q14xHH", header, 32)
    for number in range(entries):
        file.seek(table + number * entry_size)
        kind, offset = struct.unpack("<I4xQ", file.read(16))
        if kind == _PT_INTERP:
            file.seek(offset)
            return [os.fsdecode(file.read(_MAX_PATH).partition(b"\0")[0])]
    return []
