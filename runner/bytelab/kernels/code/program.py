"""One build's functions, in two forms that can be compared: fingerprints and instructions."""

import bisect
import os
import re
from collections import defaultdict
from collections.abc import Hashable, Iterator, Sequence
from typing import NamedTuple

import numpy as np

from bytelab.kernels.code.elf_object import ElfObject, Table
from bytelab.kernels.code.layout import Layout, Span
from bytelab.kernels.code.references import Reference, References, combined
from bytelab.symbols.binutils import BinutilsError, disassemble_bytes

# The tables of code that the kernel patches as it boots, with the relocations of one entry. The
# first is the site. An entry's size is not fixed: Linux 6.3 widened an alternative's.
_ALTERNATIVES = ".altinstructions"
_SITE_TABLES = {_ALTERNATIVES: 2, "__jump_table": 3}
_GAP = b"\x90" * 15  # after data among the code, the disassembler is in step again by its end
_DISASSEMBLY_TIMEOUT_S = 600
_BRANCH = re.compile(r"(?:^| )(j[a-z]+|call|loop[a-z]*|xbegin)\S* 0x([0-9a-f]+)$")
_RIP_RELATIVE = re.compile(r"(.*?)-?0x[0-9a-f]+(\(%rip\).*) # 0x([0-9a-f]+)$")
_NO_WAY_ON = re.compile(r"(?:\w+ )?(?:jmp|ret|iret|sysret)")
_FILLER = re.compile(r"(?:(?:data16|cs) )*(?:nop|int3|xchg %ax,%ax)")


class Instruction(NamedTuple):
    start: int  # from its function's start
    end: int
    meaning: Reference


class Program:
    def __init__(self, content: bytes) -> None:
        elf = ElfObject(content)
        self._sections = elf.sections
        self._layout = Layout(elf)
        self._references = References(elf, self._layout)
        self._sites: defaultdict[Span, dict[int, Reference]] = defaultdict(dict)
        for section, at, entry in self._site_entries():
            if function := self._layout.at(section, at):
                sites, offset = self._sites[function], at - function.start
                sites[offset] = combined(None, [sites[offset], entry]) if offset in sites else entry

    def _site_entries(self) -> Iterator[tuple[int, int, Reference]]:
        for index, table in enumerate(self._sections):
            if not (step := _SITE_TABLES.get(table.name)) or not len(table.relocations):
                continue
            size = len(table.content) * step // len(table.relocations)
            homes, offsets = (column.tolist() for column in self._references.places(index))
            for row in range(0, len(homes), step):
                start = row // step * size
                entry = table.content[start : start + size]
                if table.name == _ALTERNATIVES:  # its last byte is the replacement's length
                    home, at = homes[row + 1], offsets[row + 1]
                    parts = self._references.within(home, at, at + entry[-1])
                    entry += self._sections[home].content[at : at + entry[-1]]
                else:
                    parts = self._references.within(index, start + 1, start + size)
                yield homes[row], offsets[row], combined(entry, parts)

    def namesakes(self, name: str) -> list[Span]:
        """The functions of that name, in the order in which the kernel is linked."""
        return self._layout.namesakes(name)

    def fingerprints(self) -> dict[Span, Hashable]:
        """Equal fingerprints mean equal code. Unequal ones nearly always mean a change."""
        by_section = defaultdict(list)
        for function in self._layout.functions:
            by_section[function.section].append(function)
        prints: dict[Span, Hashable] = {}
        for section, functions in by_section.items():
            code, positions, targets = self._unlinked(section, functions)
            bounds = np.searchsorted(positions, [(f.start, f.end) for f in functions]).tolist()
            for function, (first, last) in zip(functions, bounds, strict=True):
                prints[function] = (
                    code[function.start : function.end],
                    targets[first:last].tobytes(),
                    tuple(self._sites.get(function, {}).items()),
                )
        return prints

    def _unlinked(self, section: int, functions: Sequence[Span]) -> tuple[bytes, Table, Table]:
        """A section's code with zeros for addresses, where those are, and a hash of each target.

        A call within one source file has no relocation. It is known by its opcode, and by a
        distance that leads exactly to the start of a function.
        """
        relocated = self._sections[section].relocations["at"]
        code = np.frombuffer(self._sections[section].content, np.uint8).copy()
        is_branch = (code[:-4] & 0xFE) == 0xE8
        is_branch[1:] |= (code[:-5] == 0x0F) & ((code[1:-4] & 0xF0) == 0x80)
        fields = np.flatnonzero(is_branch) + 1
        fields = fields[~np.isin(fields, relocated, kind="table")]
        field_bytes = fields[:, None] + np.arange(4)
        targets = fields + 4 + code[field_bytes].view("<i4")[:, 0]
        is_call = np.isin(targets, [function.start for function in functions], kind="table")
        code[field_bytes[is_call]] = 0
        callees = {f.start: hash(Reference(f.name, ((f.name, 0),))) for f in functions}
        called = np.array([callees[start] for start in targets[is_call].tolist()], np.int64)
        positions = np.concatenate([relocated, fields[is_call]])
        hashes = np.concatenate([self._references.hashes(section), called])
        order = np.argsort(positions, kind="stable")
        return code.tobytes(), positions[order], hashes[order]

    def disassemble(self, functions: Sequence[Span]) -> Iterator[list[Instruction]]:
        """Yields each function's instructions, less its padding. Raises BinutilsError."""
        if not functions:
            return
        codes = [self._sections[f.section].content[f.start : f.end] for f in functions]
        search_path = os.environ.get("PATH", os.defpath)
        listing = disassemble_bytes(_GAP.join(codes), search_path, _DISASSEMBLY_TIMEOUT_S)
        if not listing:
            raise BinutilsError("objdump cannot read x86-64 code")
        addresses = [address for address, _ in listing]
        origin = 0
        for function, code in zip(functions, codes, strict=True):
            first, last = (bisect.bisect_left(addresses, origin + at) for at in (0, len(code)))
            yield self._instructions(function, code, origin, listing[first:last])
            origin += len(code) + len(_GAP)

    def _instructions(
        self, function: Span, code: bytes, origin: int, listing: Sequence[tuple[int, str]]
    ) -> list[Instruction]:
        """`origin` is the address at which the listing has the function."""
        section, base, sites = function.section, function.start, self._sites.get(function, {})
        bounds = [*(address - origin for address, _ in listing), len(code)]
        instructions = []
        for (_, text), start, end in zip(listing, bounds, bounds[1:], strict=False):
            what: Hashable = code[start:end]
            parts = self._references.within(section, base + start, base + end)
            if branch := _BRANCH.search(text):  # its length depends on how far it goes
                what, target = branch[1], branch[2]
            elif not parts and "%rip" in text and (near := _RIP_RELATIVE.match(text)):
                what, target = near[1] + near[2], near[3]
            else:
                target = ""
            if target and not parts:
                distance = int(np.int64(np.uint64(int(target, 16)))) - origin
                parts = [self._references.to_code(section, base + distance)]
            if start in sites:
                parts.append(sites[start])
            meaning = combined(what, parts) if parts else Reference(what)
            instructions.append(Instruction(start, end, meaning))
        landings = (landing for each in instructions for landing in each.meaning.landings)
        entered = {*sites, *(at for name, at in landings if name == function.name)}
        return list(_without_padding(instructions, [text for _, text in listing], entered))


def _without_padding(
    instructions: Sequence[Instruction], texts: Sequence[str], entered: set[int]
) -> Iterator[Instruction]:
    """A no-op that can be executed stays: the kernel may patch a barrier over it."""
    is_reachable = True
    for instruction, text in zip(instructions, texts, strict=True):
        if is_reachable or instruction.start in entered or not _FILLER.match(text):
            is_reachable = not _NO_WAY_ON.match(text)
            yield instruction
