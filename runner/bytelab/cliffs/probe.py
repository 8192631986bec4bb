"""Runs cliff-probe, pinned and bounded like any trial."""

from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

import msgspec

from bytelab.execute.executor import Executor
from bytelab.execute.processes.failures import NoResult
from bytelab_analysis.model import Cell

_POINTS = "cliff-points.txt"
_CELL = Cell(
    experiment="cliffs",
    name="probe",
    params={},
    command=[["cliff-probe", "--dir", "@{scratch}", "--points", f"@{{scratch}}/{_POINTS}"]],
)


class Point(NamedTuple):
    operation: str
    size: int
    distance: int
    piece: int = 0  # copy in calls of at most this many bytes
    untouched: bool = False  # the page after the source

    @property
    def line(self) -> str:
        last = " untouched" if self.untouched else ""
        return f"{self.operation} {self.size} {self.distance} {self.piece}{last}\n"


class _Record(msgspec.Struct):
    ns: int = 0
    ops: int = 0
    facts: dict[str, int] = {}


class Probe:
    def __init__(self, executor: Executor) -> None:
        self._executor = executor
        self._decoder = msgspec.json.Decoder(_Record)
        self.malloc_offset: int | None = None  # of a large allocation, once a probe has run

    def measure(self, points: Sequence[Point]) -> list[float]:
        """The nanoseconds of one call at each point, from a fresh process. Raises NoResult."""
        (self._executor.scratch / _POINTS).write_text("".join(point.line for point in points))
        launch = replace(self._executor.launch(_CELL, _CELL.command), reports=True)
        report = self._executor.execute(launch).exits[0].report
        try:
            facts, *timed = self._decoder.decode_lines(report)
        except (msgspec.MsgspecError, ValueError) as error:
            raise NoResult("failed", f"cliff-probe reported nonsense: {error}") from None
        if len(timed) != len(points) or any(r.ns <= 0 or r.ops <= 0 for r in timed):
            raise NoResult("failed", f"cliff-probe did not time all of its {len(points):,} points")
        self.malloc_offset = facts.facts.get("malloc_offset")
        return [record.ns / record.ops for record in timed]
