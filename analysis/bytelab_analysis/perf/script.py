"""Parses the text of `perf script` as a stream, whichever of its usual fields were chosen."""

import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from typing import NamedTuple

from bytelab_analysis.perf.folded import clean_frame
from bytelab_analysis.perf.layout import KERNEL_MARK

MAX_DEPTH = 10_000
_CACHED_LINES = 50_000
_CACHED_LINE_LENGTH = 300

_TASK = r"(?P<comm>.{0,63}?\S)\s++(?P<pid>-?\d{1,10})(?:/-?\d+)?\s++(?:\[\d+\]\s++)?"
_EVENT = r"(?:(?P<period>\d{1,20})(?:\s++|$))?(?:(?P<event>\S+):(?:\s++|$))"
_TIMED = re.compile(rf"{_TASK}(?P<time>\d{{1,12}}\.\d{{1,9}}):\s*+{_EVENT}?(?P<rest>.*)")
_UNTIMED = re.compile(rf"{_TASK}(?P<time>){_EVENT}(?P<rest>.*)")
_ADDRESS = re.compile(r"([0-9a-f]{1,16})(?:\s+|$)")
# Pasting loses the indentation. A frame then needs more than a first word such as "add" or "12".
_BARE_FRAME = re.compile(r"(?=[0-9a-f]*\d|f{8})[0-9a-f]{3,16}(?:\s|$)|[0-9a-f]+\s.*[)\]]$")
_OFFSET = re.compile(r"\+0x([0-9a-f]{1,16})$")
_RUST_HASH = re.compile(r"::h[0-9a-f]{16}$")
_RUST_ESCAPE = re.compile(r"\$(?:u([2-7][0-9a-f])|(LT|GT|LP|RP|RF|BP|SP|C))\$")
_RUST_SIGNS = dict(zip(("LT", "GT", "LP", "RP", "RF", "BP", "SP", "C"), "<>()&*@,", strict=True))
_FORK = re.compile(r"PERF_RECORD_FORK\((\d+):\d+\):\((\d+):")
_IO_URING = re.compile(r"iou-(?:wrk|sqp)-\d+")
_LOST = re.compile(r"PERF_RECORD_LOST\w* lost (\d{1,20})")


class Frame(NamedTuple):
    name: str  # as it stands in a folded stack
    symbol: str  # empty if there is none
    offset: int | None  # from the symbol
    address: int
    file: str


@dataclass
class StackSample:
    comm: str
    pid: int
    time_ns: int
    period: int
    event: str
    frames: list[Frame] = field(default_factory=list)  # from the leaf to the root

    def folded(self) -> list[str]:
        names = [frame.name for frame in reversed(self.frames)]
        # io_uring names its threads after an id that changes from run to run.
        comm = self.comm.rstrip("0123456789")[:-1] if _IO_URING.fullmatch(self.comm) else self.comm
        return [clean_frame(comm).replace(" ", "_"), *(names or ["[unknown]"])]


class ScriptReader:
    """The attributes are up to date whenever a sample is yielded."""

    def __init__(self) -> None:
        self.lost = 0  # needs --show-lost-events
        self.parents: dict[int, int] = {}  # needs --show-task-events, as does `execs`
        self.execs: dict[int, int] = {}
        self.ignored = 0  # lines that were not understood
        self.line = 0  # the number of the last one read
        self._known: dict[str, Frame] = {}

    def samples(self, lines: Iterable[str]) -> Iterator[StackSample]:
        """Raises ValueError for a stack deeper than MAX_DEPTH."""
        sample: StackSample | None = None
        rest = ""  # of its first line, which holds the one frame of a sample with no call chain
        for self.line, line in enumerate(lines, 1):
            frame = self._known.get(line)
            if not frame:
                text = line.strip()
                header = None if line[:1] == "\t" else _TIMED.match(text) or _UNTIMED.match(text)
                if header or not text:
                    if sample:
                        yield _finished(sample, rest)
                    sample, rest = (self._begin(header), header["rest"]) if header else (None, "")
                    continue
                frame = self._learn(line, text)
            if frame and sample:
                sample.frames.append(frame)
                if len(sample.frames) > MAX_DEPTH:
                    raise ValueError(f"a stack is deeper than the limit of {MAX_DEPTH:,} frames")
            elif line[0] != "#" and not (sample and line[0].isspace()):  # as source lines are
                self.ignored += 1
        if sample:
            yield _finished(sample, rest)

    def _learn(self, line: str, text: str) -> Frame | None:
        frame = _parse_frame(text) if line[0].isspace() or _BARE_FRAME.match(text) else None
        if frame and len(line) <= _CACHED_LINE_LENGTH:
            if len(self._known) == _CACHED_LINES:
                self._known.clear()
            self._known[line] = frame
        return frame

    def _begin(self, header: re.Match[str]) -> StackSample | None:
        pid, rest = int(header["pid"]), header["rest"]
        record = f"{header['event']}: {rest}" if header["event"] else rest
        if header["comm"][0] == "#":
            return None
        if not record.startswith("PERF_RECORD_"):
            seconds, _, fraction = header["time"].partition(".")
            time_ns = int(seconds + fraction.ljust(9, "0"))
            period = int(header["period"] or 1)
            return StackSample(header["comm"], pid, time_ns, period, header["event"] or "")
        if (fork := _FORK.match(record)) and fork[1] != fork[2]:
            self.parents[int(fork[1])] = int(fork[2])
        elif record.startswith("PERF_RECORD_COMM exec"):
            self.execs[pid] = self.execs.get(pid, 0) + 1
        elif lost := _LOST.match(record):
            self.lost += int(lost[1])
        return None


def _finished(sample: StackSample, rest: str) -> StackSample:
    if not sample.frames and (frame := _parse_frame(rest)):
        sample.frames.append(frame)
    return sample


def _split_file(text: str) -> tuple[str, str]:
    """`f(int) (/opt/a (1)/b.so (deleted))`: both parts may hold spaces and brackets."""
    if text.endswith(")"):
        padded = f" {text}"
        at = max(padded.find(" (/"), padded.rfind(" ([") if text.endswith("])") else -1)
        at = at if at >= 0 else padded.rfind(" (")
        if at >= 0:
            return padded[:at].strip(), padded[at + 2 : -1].removesuffix(" (deleted)")
    return text, ""


def _readable(symbol: str) -> str:
    """Finishes the Rust names that perf demangled as if they were C++."""
    if not (found := _RUST_HASH.search(symbol)):
        return symbol
    path = symbol[: found.start()].replace("..", "::")
    return _RUST_ESCAPE.sub(lambda m: chr(int(m[1], 16)) if m[1] else _RUST_SIGNS[m[2]], path)


def _parse_frame(text: str) -> Frame | None:
    if not (start := _ADDRESS.match(text)):
        return None
    address = int(start[1], 16)
    symbol, file = _split_file(text[start.end() :])
    offset = None
    if found := _OFFSET.search(symbol):
        symbol, offset = symbol[: found.start()], int(found[1], 16)
    symbol = "" if symbol == "[unknown]" else symbol
    name = _readable(symbol) or f"[{file.rpartition('/')[2].strip('[]') or 'unknown'}]"
    in_kernel = file.startswith("[kernel") or (
        address >> 56 == 0xFF and name != "[unknown]" and file != "[vsyscall]"
    )
    return Frame(clean_frame(name) + KERNEL_MARK * in_kernel, symbol, offset, address, file)
