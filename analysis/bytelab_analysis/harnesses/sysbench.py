"""Reads sysbench's report: bytes a second for memory and files, and else events a second."""

import re
from collections.abc import Iterator

from bytelab_analysis.harnesses.reading import BYTE_RATE, NUMBER, Reading, amount, printed
from bytelab_analysis.model import Scale

_MIB = 1 << 20
_EVENT_RATE = Scale("events/s", "higher")
_START = "Running the test with following options"
_MEMORY = re.compile(rf"(?<!\S)({NUMBER}) Mi?B transferred \(({NUMBER}) Mi?B/sec\)")
_MEMORY_OPTION = re.compile(r"(?:block size|operation|scope): (\w+)")
_FILES = re.compile(rf"\b(read|written), MiB/s: +({NUMBER})")
_TRANSACTIONS = re.compile(rf"transactions: +(\d{{1,18}}) +\(({NUMBER}) per sec")
_CPU = re.compile(rf"events per second: +({NUMBER})")
_EVENTS = re.compile(r"total number of events: +(\d{1,18})")
_SECONDS = re.compile(rf"(?:total time|time elapsed): +({NUMBER})s")
_THREADS = re.compile(r"Number of threads: (\d+)")


def read(text: str) -> Iterator[Reading]:
    for report in text.split(_START):
        yield from _results(report)


def _results(report: str) -> Iterator[Reading]:
    options = [*_MEMORY_OPTION.findall(report), *(f"{n}-threads" for n in _THREADS.findall(report))]
    scope = "/".join(options)
    events = int(found[1]) if (found := _EVENTS.search(report)) else 0
    files = [(way, rate) for way, rate in _FILES.findall(report) if amount(rate)]
    if found := _MEMORY.search(report):
        moved = round(amount(found[1], _MIB))
        yield printed("memory", found[2], BYTE_RATE, _MIB, scope=scope, bytes=moved)
    elif files:
        for way, rate in files:
            name = "fileio/read" if way == "read" else "fileio/write"
            yield printed(name, rate, BYTE_RATE, _MIB, scope=scope)
    elif found := _TRANSACTIONS.search(report):
        yield printed("transactions", found[2], _EVENT_RATE, scope=scope, operations=int(found[1]))
    elif found := _CPU.search(report):
        yield printed("cpu", found[1], _EVENT_RATE, scope=scope, operations=events)
    elif events and (found := _SECONDS.search(report)) and (seconds := amount(found[1])):
        yield Reading("events", events / seconds, _EVENT_RATE, scope, operations=events)
