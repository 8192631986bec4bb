"""Tells from the instructions around a sample whether it fell within a copy of memory."""

import platform
import re

from bytelab.explain.accounting.activity import Spot
from bytelab.explain.tracing.events import CODE_REACH
from bytelab.install import lab
from bytelab.symbols.binutils import BinutilsError, disassemble_bytes

_SLOT = 256  # for each piece of code; the padding brings the disassembler back in step
_X86_VECTOR = re.compile(r"%[xyz]mm")
_X86_MOVE = re.compile(r"v?mov(dq[au]\d*|[au]p[sd]|nt(dq|ps)) +(\S+)")
_ARM_COPY = re.compile(r"cpyf?[pme]")
_ARM_ACCESS = re.compile(r"(ld|st)(\w+) ([^[]+)\[(\w+)")
_ARM_REGISTER = re.compile(r"\b([xwqvzds])(\d\d?)\b")
_LEAST_CARRIED = 32  # bytes


def within_copies(spots: list[Spot]) -> list[Spot]:
    """Returns the spots that lie within a copy. Without objdump, none is known to."""
    if platform.machine() == "aarch64":
        machine, nop, is_copy = "aarch64", bytes.fromhex("1f2003d5"), is_aarch64_copy
    else:
        machine, nop, is_copy = "i386:x86-64", b"\x90", is_x86_copy
    slots = bytearray()
    for spot in spots:  # the sampled instruction starts half a slot, so it is decoded rightly
        code = bytes.fromhex(spot.code)
        for half in (code[:CODE_REACH], code[CODE_REACH:]):
            slots += half + nop * ((_SLOT // 2 - len(half)) // len(nop))
    try:
        instructions = disassemble_bytes(bytes(slots), lab.tool_path(), machine=machine)
    except BinutilsError:
        return []
    around: list[tuple[list[str], list[str]]] = [([], []) for _ in spots]
    for offset, text in instructions:
        if text != "nop":
            slot, within = divmod(offset, _SLOT)
            around[slot][within >= _SLOT // 2].append(text)
    return [spot for spot, code in zip(spots, around, strict=True) if is_copy(*code)]


def is_x86_copy(before: list[str], after: list[str]) -> bool:
    """A copy is `rep movs`, or a stretch whose vector instructions only load and store."""
    if any(text.startswith("rep movs") for text in before[-1:] + after[:1]):
        return True
    whole = before[3:] + after[:-2]  # the ends are cut
    vector = [text for text in whole if _X86_VECTOR.search(text)]
    moves = [move[3] for text in vector if (move := _X86_MOVE.match(text)) and "(" in text]
    loads = sum(not operands.startswith("%") for operands in moves)
    on_stack = any("%rsp" in operands or "%rbp" in operands for operands in moves)
    return len(moves) == len(vector) and min(loads, len(moves) - loads) >= 2 and not on_stack


def is_aarch64_copy(before: list[str], after: list[str]) -> bool:
    """A copy is `cpy`, or a stretch that loads and stores registers, and leaves them unchanged.

    Go and musl copy through pairs of general registers, and glibc through vector ones.
    """
    if any(_ARM_COPY.match(text) for text in before[-1:] + after[:1]):
        return True
    moved: dict[str, set[tuple[int, str]]] = {"ld": set(), "st": set()}
    used: set[tuple[int, str]] = set()
    for text in before + after:
        access = _ARM_ACCESS.match(text)
        if not access or access[4] in ("sp", "x29"):
            used |= _arm_registers(text)
        elif access[2] in ("p", "np") or access[3].startswith(("q", "{")):
            moved[access[1]] |= _arm_registers(access[3])
    return sum(size for size, _ in (moved["ld"] & moved["st"]) - used) >= _LEAST_CARRIED


def _arm_registers(text: str) -> set[tuple[int, str]]:
    """Gives each register by its full size and its number, under whichever name it goes."""
    return {(8 if kind in "xw" else 16, number) for kind, number in _ARM_REGISTER.findall(text)}
