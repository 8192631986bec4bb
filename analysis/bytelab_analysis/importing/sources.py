"""Opens a file for import, and tells its format from its content."""

import contextlib
import io
import re
import shutil
from collections.abc import Iterator
from dataclasses import dataclass
from functools import partial
from itertools import chain
from pathlib import Path
from typing import Literal, TextIO

from bytelab_analysis.files.text import open_text
from bytelab_analysis.perf.folded import parse_folded_line
from bytelab_analysis.perf.script import ScriptReader
from bytelab_analysis.perf.tool import script_lines

Format = Literal["hyperfine", "perf-script", "perf.data", "folded"]

MAX_LINE = 1 << 20
MAX_JSON = 64 << 20
MAX_TEXT = 16 << 30
_HEAD = 1 << 18
_PERF_DATA = (b"PERFILE2", b"2ELIFREP")
_PACKED = (b"\x1f\x8b", b"PK\x03\x04", b"\x28\xb5\x2f\xfd", b"\xfd7zXZ", b"BZh91AY")
_TWO_WEIGHTS = re.compile(r"\S\s++\d++\s++\d++\s*+$")


@dataclass(frozen=True)
class OpenedFile:
    format: Format
    text: Iterator[str]  # line by line; JSON comes in one piece


@contextlib.contextmanager
def open_source(path: Path, search_path: str) -> Iterator[OpenedFile]:
    """Reads it once from start to end, so a pipe will do. Raises ValueError and PerfError."""
    with open_text(path, errors="replace") as stream:
        assert isinstance(stream.buffer, io.BufferedReader)
        magic = stream.buffer.peek(8)
        if magic.startswith(_PACKED):
            raise ValueError("it is compressed; unpack it first")
        if magic.startswith(_PERF_DATA):
            yield OpenedFile("perf.data", _as_text(path, search_path))
        else:
            yield _recognise(stream)


def _as_text(path: Path, search_path: str) -> Iterator[str]:
    if not path.is_file():
        raise ValueError("perf.data must be a file; pipe the output of `perf script` instead")
    if not (perf := shutil.which("perf", path=search_path)):
        raise ValueError("reading perf.data needs perf; install it, or import `perf script` text")
    return script_lines(perf, path)


def _recognise(stream: TextIO) -> OpenedFile:
    head = stream.read(_HEAD)
    if re.match(r'\s*\{\s*["}]', head):
        text = head + stream.read(MAX_JSON)
        if len(text) > MAX_JSON:
            raise ValueError(f"larger than the limit of {MAX_JSON >> 20} MiB for JSON")
        return OpenedFile("hyperfine", iter([text]))
    if not head.strip():
        raise ValueError("it is empty; hyperfine and perf leave an empty file when they fail")
    first = list(io.StringIO(head + stream.readline(MAX_LINE)))
    rest = iter(partial(stream.readline, MAX_LINE), "")
    return OpenedFile(_stack_format(first), _bounded(chain(first, rest)))


def _stack_format(lines: list[str]) -> Format:
    if any(sample.time_ns or sample.frames for sample in ScriptReader().samples(lines)):
        return "perf-script"
    content = [line for line in lines if line.strip() and line[0] != "#"]
    if len(content) > 1 and all(map(_TWO_WEIGHTS.search, content)):
        raise ValueError("it has two weights a stack; import the two files that it was made from")
    if content and (_is_folded(content[0]) or (";" in content[-1] and _is_folded(content[-1]))):
        return "folded"
    raise ValueError(
        "not hyperfine's JSON (--export-json), perf.data, `perf script` text or folded stacks"
    )


def _is_folded(line: str) -> bool:
    try:
        return "\0" not in line and parse_folded_line(line) is not None
    except ValueError:
        return False


def _bounded(lines: Iterator[str]) -> Iterator[str]:
    total = 0
    for line in lines:
        total += len(line)
        if len(line) >= MAX_LINE:
            raise ValueError(f"a line is longer than the limit of {MAX_LINE >> 20} MiB")
        if total > MAX_TEXT:
            raise ValueError(f"larger than the limit of {MAX_TEXT >> 30} GiB")
        yield line
