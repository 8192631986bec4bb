"""Reads the function table that Go's own runtime uses, which even a stripped program keeps.

binutils cannot read the line numbers that Go writes. The layout is that of Go 1.18 and later:
pcHeader in runtime/symtab.go, and _func in runtime/runtime2.go.
"""

import bisect
import contextlib
import struct
from typing import NamedTuple

_MAGICS = (b"\xf0\xff\xff\xff\0\0", b"\xf1\xff\xff\xff\0\0")
_X86_64, _AARCH64 = b"\1\x08", b"\4\x08"  # the least size of an instruction, and a pointer's
_RECORD_SIZE = 44
_INLINE_INDEX, _INLINE_TREE = 2, 3  # among a function's tables, and among its funcdata
_MAX_INLINED = 50
_DAMAGE = (struct.error, IndexError, OverflowError)  # from an offset that leads out of the table


class GoPlace(NamedTuple):
    function: str
    file: str
    line: int
    frame_size: int


class GoTable:
    def __init__(self, data: bytes, text_address: int, funcdata: bytes = b"") -> None:
        """`funcdata` is what follows the symbol go:func.*; it tells what was inlined where."""
        self._funcdata = funcdata if data.startswith(_MAGICS[1]) else b""
        self._data = data
        self._entries: tuple[int, ...] = ()
        self.has_link_register = data[6:8] == _AARCH64
        if data.startswith(_MAGICS) and data[6:8] in (_X86_64, _AARCH64):
            with contextlib.suppress(*_DAMAGE):
                self._read_header(text_address)

    def _read_header(self, text_address: int) -> None:
        count, _, text, *offsets = struct.unpack_from("<8Q", self._data, 8)
        self._names, self._units, self._files, self._values, self._functions = offsets
        self._text = text or text_address
        table = struct.unpack_from(f"<{2 * count + 1}I", self._data, self._functions)
        self._entries, self._records = table[::2], table[1::2]

    def at(self, address: int) -> list[GoPlace]:
        """Returns a place for each function that was inlined here, the innermost first.

        There is none outside Go's code, or where the table is damaged.
        """
        try:
            return self._places(address)
        except _DAMAGE:
            return []

    def _places(self, address: int) -> list[GoPlace]:
        index = bisect.bisect(self._entries, address - self._text) if self._entries else 0
        if not 0 < index < len(self._entries):
            return []
        record = self._functions + self._records[index - 1]
        fields = struct.unpack_from("<9I", self._data, record)
        entry, name, _, _, sizes, files, lines, _, unit = fields
        offset = address - self._text - entry
        frame_size = self._value(sizes, offset)
        places = []
        while True:
            inlined = self._inlined(record, offset)
            slot = self._units + 4 * (unit + self._value(files, offset))
            file = self._text_at(self._files + struct.unpack_from("<I", self._data, slot)[0])
            function = self._text_at(self._names + (inlined[0] if inlined else name))
            places.append(GoPlace(function, file, self._value(lines, offset), frame_size))
            if not inlined or len(places) > _MAX_INLINED:
                return places
            offset = inlined[1]

    def _inlined(self, record: int, offset: int) -> tuple[int, ...]:
        """Returns the name of the function inlined here and the offset of its call, if any."""
        tables, funcdata = struct.unpack_from("<28xI11xB", self._data, record)
        if not self._funcdata or tables <= _INLINE_INDEX or funcdata <= _INLINE_TREE:
            return ()
        starts = struct.unpack_from(f"<{tables + funcdata}I", self._data, record + _RECORD_SIZE)
        call = self._value(starts[_INLINE_INDEX], offset) if starts[_INLINE_INDEX] else -1
        at = starts[tables + _INLINE_TREE] + 16 * call
        found = call >= 0 and at + 16 <= len(self._funcdata)
        return struct.unpack_from("<4x2i", self._funcdata, at) if found else ()

    def _text_at(self, start: int) -> str:
        return self._data[start : self._data.find(b"\0", start)].decode(errors="replace")

    def _value(self, table: int, offset: int) -> int:
        """A table is pairs of varints: a zigzag change of the value, and the code it covers."""
        at, value, covered = self._values + table, -1, 0
        while covered <= offset:
            change, at = self._varint(at)
            if not change and covered:
                return 0
            value += ~(change >> 1) if change & 1 else change >> 1
            length, at = self._varint(at)
            covered += length * self._data[6]
        return value

    def _varint(self, at: int) -> tuple[int, int]:
        value = shift = 0
        while self._data[at] & 0x80:
            value |= (self._data[at] & 0x7F) << shift
            at, shift = at + 1, shift + 7
        return value | self._data[at] << shift, at + 1
