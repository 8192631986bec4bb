"""Reads will-it-scale: a test case's own output, and the table of its runtest.py."""

import re
import statistics
from collections.abc import Iterator

from bytelab_analysis.harnesses.reading import OPERATION_RATE, Reading, printed, short_lines

_CASE = re.compile(r"^[ \t]*testcase:(.*)$", re.MULTILINE)
_AVERAGE = re.compile(r"^[ \t]*average:(\d{1,18})[ \t]*$", re.MULTILINE)
_SECOND = re.compile(r"min:\d+ max:\d+ total:(\d{1,18})\b")
_HEADER = "tasks,processes,processes_idle,threads,threads_idle,linear"
_ROW = re.compile(r"([1-9]\d*),(\d{1,18}),[\d.]+,(\d{1,18}),[\d.]+,\d+")


def read(text: str) -> Iterator[Reading]:
    _, *parts = _CASE.split(text)
    for title, output in zip(parts[::2], parts[1::2], strict=True):
        name = title.strip() or "will-it-scale"
        if average := _AVERAGE.search(output):
            # It prints every second of its warm-up too, and ends its tasks after the last second.
            done = sum(map(int, _SECOND.findall(output[: average.start()])))
            yield printed(name, average[1], OPERATION_RATE, operations=done)
        elif totals := _SECOND.findall(output.partition("measurement")[2]):  # it was cut short
            yield Reading(name, statistics.fmean(map(int, totals)), OPERATION_RATE)
    for line in short_lines(text.partition(_HEADER)[2]):
        if row := _ROW.fullmatch(line.strip()):
            yield printed(f"processes/{row[1]}", row[2], OPERATION_RATE)
            yield printed(f"threads/{row[1]}", row[3], OPERATION_RATE)
