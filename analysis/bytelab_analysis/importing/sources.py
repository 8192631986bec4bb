"""Opens a file for import, and tells its format from its content."""

import contextlib
import io
import re
import shutil
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from functools import partial
from itertools import chain
from pathlib import Path
from typing import Literal, TextIO

from bytelab_analysis.files.text import open_text
from bytelab_analysis.harnesses.scores import HARNESSES
from bytelab_analysis.importing.scores import Scores, find_scores
from bytelab_analysis.perf.folded import parse_folded_line
from bytelab_analysis.perf.script import ScriptReader
from bytelab_analysis.perf.tool import script_lines

Format = Literal["hyperfine", "perf-script", "perf.data", "folded", "scores"]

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
    scores: Scores = field(default_factory=dict)


@contextlib.contextmanager
def open_source(
    path: Path, search_path: str, hide: Callable[[str], str] = str
) -> Iterator[OpenedFile]:
    """Reads it once from start to end, so a pipe will do. Raises ValueError and PerfError."""
    with open_text(path, errors="replace") as stream:
        assert isinstance(stream.buffer, io.BufferedReader)
        magic = stream.buffer.peek(8)
        if magic.startswith(_PACKED):
            raise ValueError("it is compressed; unpack it first")
        if magic.startswith(_PERF_DATA):
            yield OpenedFile("perf.data", _as_text(path, search_path))
        else:
            yield _recognise(stream, hide)


def _as_text(path: Path, search_path: str) -> Iterator[str]:
    if not path.is_file():
        raise ValueError("perf.data must be a file; pipe the output of `perf script` instead")
    if not (perf := shutil.which("perf", path=search_path)):
        raise ValueError("reading perf.data needs perf; install it, or import `perf script` text")
    return script_lines(perf, path)


def _recognise(stream: TextIO, hide: Callable[[str], str]) -> OpenedFile:
    head = stream.read(_HEAD)
    if re.match(r'\s*\{\s*["}]', head):
        text = head + stream.read(MAX_JSON)
        if len(text) > MAX_JSON:
            raise ValueError(f"larger than the limit of {MAX_JSON >> 20} MiB for JSON")
        scores = find_scores(text, hide)
        return OpenedFile("scores" if scores else "hyperfine", iter([text]), scores)
    if not head.strip():
        raise ValueError("it is empty; hyperfine and perf leave an empty file when they fail")
    head += stream.readline(MAX_LINE)
    first = list(io.StringIO(head))
    # A harness's first line may pass for a folded stack, so scores are looked for first.
    if not find_scores(head, hide) and (stacks := _stack_format(first)):
        rest = iter(partial(stream.readline, MAX_LINE), "")
        return OpenedFile(stacks, _bounded(chain(first, rest)))
    text = head + stream.read(MAX_JSON)
    if not (scores := find_scores(text, hide)):
        raise ValueError(
            "not hyperfine's JSON (--export-json), perf.data, `perf script` text or folded "
            f"stacks, and it has no score of {', '.join(HARNESSES)}"
        )
    if len(text) > MAX_JSON:
        raise ValueError(f"larger than the limit of {MAX_JSON >> 20} MiB for a harness's output")
    return OpenedFile("scores", iter([text]), scores)


def _stack_format(lines: list[str]) -> Format | None:
    if any(sample.time_ns or sample.frames for sample in ScriptReader().samples(lines)):
        return "perf-script"
    content = [line for line in lines if line.strip() and line[0] != "#"]
    if len(content) > 1 and all(map(_TWO_WEIGHTS.search, content)):
        raise ValueError("it has two weights a stack; import the two files that it was made from")
    if content and (_is_folded(content[0]) or (";" in content[-1] and _is_folded(content[-1]))):
        return "folded"
    return None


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
