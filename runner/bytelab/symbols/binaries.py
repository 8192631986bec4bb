"""Tells the function, the source line and the way to the caller, for an address in a program.

Two programs of binutils help. c++filt demangles names. addr2line finds lines, since pyelftools is
some 30 times slower at that, and cannot find a separate debug file by its build id. Without them,
names stay mangled and there are no lines but Go's.
"""

import functools
import re
from collections.abc import Collection, Set
from dataclasses import dataclass

from bytelab.install import lab
from bytelab.symbols.binutils import BinutilsError, run_binutil
from bytelab.symbols.elf import Elf
from bytelab.symbols.gotable import GoTable
from bytelab.symbols.symtab import SymbolTable
from bytelab.symbols.unwinding import FrameTable, Unwinding

_LINE_SECTIONS = {".debug_line", ".zdebug_line", ".gnu_debuglink"}
_GO_SWITCHES_STACKS = ("runtime.mcall", "runtime.systemstack", "runtime.mstart")
_MANGLED = re.compile(r"_[ZR]\S+")
_RUST_HASH = re.compile(r"::h[0-9a-f]{16}$|\[[0-9a-f]{8,16}\]")


@dataclass(frozen=True)
class Frame:
    function: str  # empty without a symbol
    file: str = ""
    line: int = 0


class Binary:
    """A program or a library. Addresses are those in its own headers, before any relocation."""

    def __init__(self, path: str) -> None:
        self.elf = Elf(path)
        self._frames: dict[int, list[Frame]] = {}

    @property
    def language(self) -> str:
        """The language is told by the compilers' marks, which distributions strip from C."""
        if ".go.buildinfo" in self.elf.sections:
            return "Go"
        compilers = self.elf.section(".comment")
        if b"rustc" in compilers:
            return "Rust"
        return "C" if b"GCC" in compilers or b"clang" in compilers else ""

    @functools.cached_property
    def _symbols(self) -> SymbolTable:
        return SymbolTable(self.elf)

    @functools.cached_property
    def _frame_table(self) -> FrameTable:
        extent = self.elf.sections.get(".eh_frame")
        return FrameTable(self.elf.section(".eh_frame"), extent.address if extent else 0)

    @functools.cached_property
    def _go(self) -> GoTable:
        table = self.elf.section(".gopclntab") or self.elf.section(".data.rel.ro.gopclntab")
        if not table or ".text" not in self.elf.sections:
            return GoTable(b"", 0)
        # With C code linked in, Go's own does not begin the section.
        text = self._symbols.address_of("runtime.text") or self.elf.sections[".text"].address
        funcdata = self._symbols.address_of("go:func.*")
        return GoTable(table, text, self.elf.loaded_from(funcdata) if funcdata else b"")

    def functions(self, addresses: Collection[int]) -> dict[int, str]:
        """Names the function at each address. The name is empty where there is no symbol."""
        in_go = {at: places[-1].function for at in addresses if (places := self._go.at(at))}
        aliases = {at: self._symbols.names_at(at) for at in addresses if at not in in_go}
        plain = _demangled({name for names in aliases.values() for name in names})
        return in_go | {
            at: _RUST_HASH.sub("", max((plain.get(name, name) for name in names), default=""))
            for at, names in aliases.items()
        }

    def frames(self, address: int) -> list[Frame]:
        """Returns a frame for each function that was inlined here, the innermost first."""
        if places := self._go.at(address):  # in a stripped file, the line may be an inlined one's
            return [*(Frame(*place[:3]) for place in places), Frame(places[-1].function)]
        if address not in self._frames:
            frames = self._lines(address) or [Frame(self.functions([address])[address])]
            self._frames[address] = frames
        return self._frames[address]

    def _lines(self, address: int) -> list[Frame]:
        if _LINE_SECTIONS.isdisjoint(self.elf.sections):
            return []
        text = _output(["addr2line", "-fiCe", self.elf.path, hex(address)])
        found = re.findall(r"^(.+)\n(.+):([1-9]\d*)", text, re.MULTILINE)
        return [Frame(_RUST_HASH.sub("", name), file, int(line)) for name, file, line in found]

    def unwinding(self, address: int) -> Unwinding | None:
        """Returns None where the file has no table for the address."""
        if places := self._go.at(address):
            register = "" if places[-1].function in _GO_SWITCHES_STACKS else "sp"
            size = places[-1].frame_size
            if self._go.has_link_register:  # which is saved at the bottom of a frame
                return Unwinding(register, size, None, -size if size else None)
            return Unwinding(register, size + 8, None, -8)
        return self._frame_table.at(address)


open_binary = functools.cache(Binary)


def _demangled(names: Set[str]) -> dict[str, str]:
    """Maps those names that C++ or Rust has mangled to their plain forms."""
    if not (mangled := [name for name in names if _MANGLED.fullmatch(name)]):
        return {}
    text = _output(["c++filt", "--no-verbose"], "".join(f"{name}\n" for name in mangled))
    return dict(zip(mangled, text.splitlines(), strict=False))


def _output(words: list[str], stdin: str = "") -> str:
    try:
        return run_binutil(words, lab.tool_path(), stdin)
    except BinutilsError:
        return ""
