"""Names the frames that perf leaves mangled or unnamed, and notes the file that each came from."""

import contextlib
import os
import shutil
import subprocess
from collections.abc import Iterator
from dataclasses import replace

from bytelab.perf.python_programs import PREFIX, without_folder
from bytelab.symbols.gotable import GoTable
from bytelab.symbols.plain_elf import read_part, section_headers
from bytelab_analysis.perf.folded import clean_frame
from bytelab_analysis.perf.layout import KERNEL_MARK, Origin
from bytelab_analysis.perf.script import Frame, StackSample
from bytelab_analysis.perf.tool import PLAIN_ENV

MANGLED = ("_Z", "_R")  # how the symbols of C++ and Rust begin
_LONGEST_SYMBOL = 4000  # a longer line could fill both of c++filt's pipes


class _Binary:
    """Go strips what `go test` and `go run` link, but its runtime's own function table stays."""

    def __init__(self, path: str) -> None:
        sections = section_headers(path)

        def read(name: str) -> bytes:
            found = sections.get(name)
            return read_part(path, found.offset, found.size) if found else b""

        self._text = sections.get(".text")
        go_table = read(".gopclntab") or read(".data.rel.ro.gopclntab")
        self._go = GoTable(go_table, self._text.address if self._text else 0)
        self.language = "go" if go_table else "rust" if b"rustc" in read(".comment") else ""

    def go_function(self, address: int) -> str:
        """perf gives a frame's offset in its file, or in some versions its address."""
        if not self._text:
            return ""
        text = self._text
        places = self._go.at(address - text.offset + text.address) or self._go.at(address)
        return places[-1].function if places else ""


class Namer:
    """Where there is c++filt, it demangles in place of perf, so that each symbol is known too."""

    def __init__(self, demangler: subprocess.Popen[str] | None) -> None:
        self._demangler = demangler
        self._frames: dict[Frame, Frame] = {}
        self._demangled: dict[str, str] = {}
        self._binaries: dict[str, _Binary] = {}

    @property
    def script_options(self) -> list[str]:
        return ["--no-demangle"] if self._demangler else []

    def named(self, sample: StackSample) -> StackSample:
        for frame in sample.frames:
            if frame not in self._frames:
                self._frames[frame] = self._name(frame)
        return replace(sample, frames=[self._frames[frame] for frame in sample.frames])

    def origin(self, frame: Frame) -> Origin:
        symbol = "" if frame.symbol == frame.name else frame.symbol
        language = "" if frame.symbol else self._binary(frame.file).language
        return Origin(clean_frame(os.path.basename(frame.file)), symbol, language)

    def _name(self, frame: Frame) -> Frame:
        if frame.name.endswith(KERNEL_MARK):
            return frame
        if frame.symbol.startswith(PREFIX):
            name = clean_frame(without_folder(frame.symbol))
            return frame._replace(name=name, symbol=name, file="python")
        if frame.symbol.startswith(MANGLED) and self._demangler:
            return frame._replace(name=clean_frame(self._demangle(frame.symbol)))
        if not frame.symbol and (name := self._binary(frame.file).go_function(frame.address)):
            return frame._replace(name=clean_frame(name), symbol=name)
        return frame

    def _binary(self, path: str) -> _Binary:
        if path not in self._binaries:
            self._binaries[path] = _Binary(path)
        return self._binaries[path]

    def _demangle(self, symbol: str) -> str:
        if symbol not in self._demangled and len(symbol) <= _LONGEST_SYMBOL:
            tool = self._demangler
            if tool and tool.stdin and tool.stdout:
                with contextlib.suppress(OSError):
                    print(symbol, file=tool.stdin, flush=True)
                    self._demangled[symbol] = tool.stdout.readline().strip()
        return self._demangled.get(symbol) or symbol


@contextlib.contextmanager
def open_namer(search_path: str) -> Iterator[Namer]:
    if not (program := shutil.which("c++filt", path=search_path)):
        yield Namer(None)
        return
    with (
        contextlib.suppress(BrokenPipeError),
        subprocess.Popen(
            [program, "--no-params", "--no-verbose"],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=subprocess.DEVNULL,
            env=os.environ | PLAIN_ENV,
            encoding="utf-8",
            errors="replace",
        ) as demangler,
    ):
        yield Namer(demangler)
