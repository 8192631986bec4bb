"""Tells how to find a frame's caller, from the call frame information in .eh_frame."""

import bisect
import io
import struct
from collections.abc import Iterator
from dataclasses import dataclass

from elftools.dwarf.callframe import FDE, CallFrameInfo, RegisterRule
from elftools.dwarf.structs import DWARFStructs

# DWARF's numbers for the frame and stack pointers, by that for the return address.
_POINTERS = {16: (6, 7), 30: (29, 31)}  # x86-64 and AArch64
_ENTRY = struct.Struct("<IIi")  # its length, 0 for a CIE, and the distance to its function
# pyelftools 0.33 refuses to decode AArch64's negate_ra_state and GNU_args_size. No rule needs them.
_UNDECODED = (0x2D, 0x2E)


@dataclass(frozen=True)
class Unwinding:
    """A frame's caller is found from its canonical frame address (CFA)."""

    register: str  # the CFA is "sp" or "bp" plus `offset`; empty if it is found in some other way
    offset: int
    saved_bp: int | None  # from the CFA
    saved_ip: int | None  # from the CFA; None while the return address is in the link register


class FrameTable(CallFrameInfo):
    """pyelftools would parse every function's entry (FDE). This parses the one that is needed."""

    def __init__(self, section: bytes, address: int) -> None:
        structs = DWARFStructs(little_endian=True, dwarf_format=32, address_size=8)
        super().__init__(io.BytesIO(section), len(section), address, structs, for_eh_frame=True)
        self._functions = sorted(_functions(section, address))

    def at(self, address: int) -> Unwinding | None:
        """Returns None where no entry covers the address, or its entry is damaged."""
        index = bisect.bisect(self._functions, address, key=lambda function: function[0])
        try:
            entry = self._parse_entry_at(self._functions[index - 1][1]) if index else None
            return _rule(entry, address) if isinstance(entry, FDE) else None
        except Exception:  # pyelftools raises errors of many types besides its own
            return None


def _functions(section: bytes, address: int) -> Iterator[tuple[int, int]]:
    """Yields each function's address, and the offset of its entry.

    .eh_frame_hdr has the same list, but a static program lacks that section.
    """
    offset = 0
    while offset + _ENTRY.size <= len(section):
        length, is_function, distance = _ENTRY.unpack_from(section, offset)
        if length and is_function:
            yield address + offset + 8 + distance, offset
        offset += 4 + length


def _rule(entry: FDE, address: int) -> Unwinding | None:
    if entry.cie is None or not 0 <= address - entry["initial_location"] < entry["address_range"]:
        return None
    entry.instructions = [step for step in entry.instructions if step.opcode not in _UNDECODED]
    row = [row for row in entry.get_decoded().table if row["pc"] <= address][-1]
    ip = entry.cie["return_address_register"]
    cfa, (bp, sp) = row["cfa"], _POINTERS[ip]
    rules = (row.get(bp), row.get(ip))
    saved = [rule.arg if rule and rule.type == RegisterRule.OFFSET else None for rule in rules]
    if cfa.reg not in (bp, sp) or cfa.offset is None:
        return Unwinding("", 0, *saved)
    return Unwinding("sp" if cfa.reg == sp else "bp", cfa.offset, *saved)
