"""Reads `cargo bench`: criterion's own text, and the lines of libtest and of its bencher format."""

import re
from collections.abc import Iterator

from bytelab_analysis.harnesses.reading import (
    NS_IN,
    NUMBER,
    TIME,
    TIME_UNIT,
    Reading,
    amount,
    printed,
    short_lines,
)
from bytelab_analysis.model import BYTES_PER_SECOND

_END = rf"{NUMBER} {TIME_UNIT}"
_ESTIMATE = re.compile(rf"time:\s+\[{_END}\s+({NUMBER}) ({TIME_UNIT})\s+{_END}\]")
_TEST = re.compile(r"test (.+?) \.\.\.(?: |$)")
_BENCH = re.compile(rf"bench:\s+({NUMBER}) ({TIME_UNIT})/iter(?: \(.*?\) = ({NUMBER}) MB/s)?")


def read(text: str) -> Iterator[Reading]:
    """A long name has a line to itself, and a warning may come between a test and its figure."""
    previous = test = ""
    for line in short_lines(text):
        if named := _TEST.match(line.lstrip()):
            test = named[1].strip()
        if test and (bench := _BENCH.search(line)):
            metrics = {BYTES_PER_SECOND: amount(bench[3], 1e6)} if bench[3] else {}
            yield printed(test, bench[1], TIME, NS_IN[bench[2]], metrics=metrics)
            test = ""
        elif (found := _ESTIMATE.search(line)) and (
            name := line[: found.start()].strip() or previous
        ):
            yield printed(name, found[1], TIME, NS_IN[found[2]])
        previous = line.strip() or previous
