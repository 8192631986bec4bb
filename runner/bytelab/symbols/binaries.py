"""What binutils can tell of a program or library on disk. Without them, it tells nothing."""

import bisect
import functools
import os
import re
import shutil
import subprocess
from dataclasses import dataclass

from bytelab.install import lab
from bytelab.symbols.gotable import GoTable

_TIMEOUT_S = 20
_MOST_FRAME_BYTES = 2 << 20  # of .eh_frame; readelf takes seconds over more
_LOAD = re.compile(r"^\s*LOAD\s+(0x\w+) (0x\w+) 0x\w+ (0x\w+)", re.MULTILINE)

_SECTION = r"\] (?:\.data\.rel\.ro)?\.{}\s+\w+\s+(\w+) (\w+) (\w+)"  # address, offset, size
_FDE = re.compile(r"FDE cie=\w+ pc=(\w+)\.\.(\w+)\n")
_SYMBOL = re.compile(r"^(\w+) (\w+) [tTwWi] ([^@\n]+)", re.MULTILINE)
_GO_SYMBOL = re.compile(r"^(\w+) \w (runtime\.text|go:func\.\*)$", re.MULTILINE)
_RUST_HASH = re.compile(r"::h[0-9a-f]{16}$|\[[0-9a-f]{8,16}\]")


def binutil(name: str, *args: str) -> str:
    """The tool's output; empty if it is missing or gets nowhere."""
    if not (tool := shutil.which(name, path=lab.tool_path())):
        return ""
    try:
        return subprocess.run(
            [tool, *args],
            stdin=subprocess.DEVNULL,
            capture_output=True,
            errors="replace",
            timeout=_TIMEOUT_S,
            env=os.environ | {"LC_ALL": "C", "DEBUGINFOD_URLS": ""},
        ).stdout
    except subprocess.TimeoutExpired:
        return ""


@dataclass(frozen=True)
class Frame:
    function: str  # empty without a symbol
    file: str = ""
    line: int = 0


@dataclass(frozen=True)
class Unwinding:
    """How to find a frame's caller on x86-64, from its canonical frame address (CFA)."""

    register: str  # the CFA is this register plus `offset`
    offset: int
    saved_bp: int | None  # from the CFA


class Binary:
    """Addresses are those in the file's own headers, before any relocation."""

    def __init__(self, path: str) -> None:
        self.path = path
        self._frames: dict[int, list[Frame]] = {}

    @functools.cached_property
    def headers(self) -> str:
        return binutil("readelf", "-lSW", self.path) if os.path.isfile(self.path) else ""

    @property
    def compilers(self) -> str:
        """As they signed the file. Distributions strip this from their own programs."""
        return binutil("readelf", "-p", ".comment", self.path) if self.headers else ""

    def _section(self, name: str) -> list[int]:
        found = re.search(_SECTION.format(name), self.headers)
        return [int(number, 16) for number in found.groups()] if found else [0, 0, 0]

    @functools.cached_property
    def _go(self) -> GoTable:
        _, offset, size = self._section("gopclntab")
        if not size:
            return GoTable(b"", 0)
        symbols = {
            name: int(address, 16) for address, name in _GO_SYMBOL.findall(binutil("nm", self.path))
        }
        # With C code linked in, Go's own does not begin the section.
        text = symbols.get("runtime.text") or self._section("text")[0]
        with open(self.path, "rb") as file:
            funcdata = b""
            for start, address, length in self._segments:
                if 0 <= (within := symbols.get("go:func.*", -1) - address) < length:
                    funcdata = os.pread(file.fileno(), length - within, start + within)
            return GoTable(os.pread(file.fileno(), size, offset), text, funcdata)

    @functools.cached_property
    def _segments(self) -> list[list[int]]:
        """The offset in the file, the address and the size of each."""
        return [[int(number, 16) for number in found] for found in _LOAD.findall(self.headers)]

    def address_of(self, file_offset: int) -> int | None:
        for offset, address, size in self._segments:
            if offset <= file_offset < offset + size:
                return address + file_offset - offset
        return None

    @functools.cached_property
    def _symbols(self) -> list[tuple[int, int, str]]:
        text = binutil("nm", "-SC", self.path) or binutil("nm", "-SCD", self.path)
        return sorted((int(a, 16), int(size, 16), name) for a, size, name in _SYMBOL.findall(text))

    def function(self, address: int) -> str:
        """Only a symbol that spans the address: in a stripped file, the nearest is another's."""
        if places := self._go.at(address):
            return places[-1].function
        index = bisect.bisect(self._symbols, address, key=lambda symbol: symbol[0])
        start, size, name = self._symbols[index - 1] if index else (0, 0, "")
        return _RUST_HASH.sub("", name) if address < start + size else ""

    def frames(self, address: int) -> list[Frame]:
        """The innermost first, where functions were inlined."""
        if places := self._go.at(address):  # in a stripped file, the line may be an inlined one's
            return [*(Frame(*place[:3]) for place in places), Frame(places[-1].function)]
        if address not in self._frames:
            has_lines = re.search(r"\.z?debug_line|\.gnu_debuglink", self.headers)
            text = binutil("addr2line", "-fiCe", self.path, hex(address)) if has_lines else ""
            found = re.findall(r"^(.+)\n(.+):([1-9]\d*)", text, re.MULTILINE)
            frames = [Frame(_RUST_HASH.sub("", name), file, int(n)) for name, file, n in found]
            self._frames[address] = frames or [Frame(self.function(address))]
        return self._frames[address]

    @functools.cached_property
    def _frame_tables(self) -> tuple[str, list[tuple[int, int, int]]]:
        if not 0 < self._section("eh_frame")[2] <= _MOST_FRAME_BYTES:
            return "", []
        text = binutil("readelf", "--debug-dump=no-follow-links,frames-interp", self.path)
        return text, sorted((int(m[1], 16), int(m[2], 16), m.end()) for m in _FDE.finditer(text))

    def unwinding(self, address: int) -> Unwinding | None:
        """None where the file has no table for the address."""
        for place in self._go.at(address)[-1:]:
            switches = place.function in ("runtime.mcall", "runtime.systemstack", "runtime.mstart")
            return Unwinding("another stack" if switches else "rsp", place.frame_size + 8, None)
        text, functions = self._frame_tables
        index = bisect.bisect(functions, address, key=lambda function: function[0])
        if not index or address >= functions[index - 1][1]:
            return None
        start = functions[index - 1][2]
        table = text[start : text.find("\n\n", start - 1)].splitlines()
        # A register that is kept in another is two words: "r10 (r10)".
        rows = [re.sub(r" \(\w+\)", "", line).split() for line in table]
        rule = {"CFA": "rsp+8"}
        for row in rows[1:]:
            if int(row[0], 16) <= address:
                rule = dict(zip(rows[0], row, strict=False))
        register, _, offset = rule["CFA"].partition("+")
        saved = rule.get("rbp", "")
        return Unwinding(register, int(offset or 0), int(saved[1:]) if saved[:1] == "c" else None)


open_binary = functools.cache(Binary)
