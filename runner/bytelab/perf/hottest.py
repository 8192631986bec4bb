"""Finds the instruction at which most samples fell, and disassembles it where it can be read."""

import os
from collections import Counter

from bytelab.perf.naming import MANGLED
from bytelab.privacy import redact
from bytelab.symbols.binutils import BinutilsError, disassemble
from bytelab_analysis.perf.layout import KERNEL_MARK, Instruction
from bytelab_analysis.perf.script import Frame

_KERNEL_TEXT = "/proc/kcore"
_LONGEST_INSTRUCTION = 16
_OBJDUMP_TIMEOUT_S = 5


class _Unreadable(Exception):
    """The instruction's code cannot be read, for the reason in the message."""


def hottest_instruction(leaves: Counter[Frame], total: int, search_path: str) -> Instruction | None:
    """Only instructions in named functions count. `leaves` weighs each sampled address."""
    weights: Counter[tuple[str, int]] = Counter()  # by offset: each run has other addresses
    frames: dict[tuple[str, int], Frame] = {}
    for frame, weight in leaves.items():
        if frame.symbol and frame.offset is not None and weight:
            weights[frame.name, frame.offset] += weight
            frames[frame.name, frame.offset] = frame
    if not weights:
        return None
    [((name, offset), weight)] = weights.most_common(1)
    frame, text, why_no_text = frames[name, offset], "", ""
    try:
        text = _disassemble(frame, offset, search_path)
    except (_Unreadable, BinutilsError) as problem:
        why_no_text = str(problem)
    in_function = sum(w for (other, _), w in weights.items() if other == name)
    return Instruction(
        redact(name.removesuffix(KERNEL_MARK)),
        offset,
        name.endswith(KERNEL_MARK),
        weight / total,
        weight / in_function,
        text,
        why_no_text,
    )


def _disassemble(frame: Frame, offset: int, search_path: str) -> str:
    if frame.name.endswith(KERNEL_MARK):
        if not os.access(_KERNEL_TEXT, os.R_OK):
            raise _Unreadable(f"{_KERNEL_TEXT} cannot be read; it needs root and CONFIG_PROC_KCORE")
        start, stop = frame.address - offset, frame.address + _LONGEST_INSTRUCTION
        what = ["-d", f"--start-address={start:#x}", f"--stop-address={stop:#x}", _KERNEL_TEXT]
    else:
        demangled = [] if frame.symbol.startswith(MANGLED) else ["--demangle"]
        what = [f"--disassemble={frame.symbol}", *demangled, "--", frame.file]
    instructions = disassemble(what, search_path, _OBJDUMP_TIMEOUT_S)
    for address, text in instructions:
        if address - instructions[0][0] == offset:
            return text
    raise _Unreadable("objdump did not find the function's code")
