"""Reads stress-ng's metrics. The figure is each stressor's bogo ops/s in real time."""

import re
from collections.abc import Iterator

from bytelab_analysis.harnesses.reading import (
    NUMBER,
    OPERATION_RATE,
    Reading,
    printed,
    short_lines,
)

# A stressor and its operations; its real, user and system time; its rate by real and by CPU time.
_ROW = re.compile(
    rf"stress-ng: +(?:[\d:.]+ +)?(?:info|metrc): +\[\d+\] +([\w-]+) +(\d{{1,18}})"
    rf"(?: +{NUMBER}){{3}} +({NUMBER}) +{NUMBER}(?!\S)"
)


def read(text: str) -> Iterator[Reading]:
    for line in short_lines(text):
        if row := _ROW.search(line):
            yield printed(row[1], row[3], OPERATION_RATE, operations=int(row[2]))
