"""Makes figures of what the kernel's counters said. A count that is not whole is never scaled."""

import os
from collections.abc import Sequence
from dataclasses import dataclass

from bytelab.execute.counters.access import Event
from bytelab_analysis.model import COUNTER_SCOPE, Params, why_missing_fact

_LEAST_RUNNING = 0.9999  # of the time in which a counter was enabled


@dataclass(frozen=True)
class Reading:
    value: int
    enabled_ns: int  # the CPU time of the counted tasks
    running_ns: int  # the part of that in which the PMU counted this event
    errno: int = 0


class Withheld(Exception):
    """There is no figure. The message has the reason and a remedy."""


def figures(
    events: Sequence[Event], readings: Sequence[Reading], extent: str = ""
) -> tuple[dict[str, int], Params]:
    """Returns the counts by name, and the facts that give their scope or say why one is missing."""
    if len(readings) != len(events):
        raise Withheld("the counters were not read; build the lab's programs again")
    counts: dict[str, int] = {}
    facts: Params = {}
    for name in dict.fromkeys(event.name for event in events):
        try:
            own = {e: r for e, r in zip(events, readings, strict=True) if e.name == name}
            event = _the_one_that_ran(own)
            counts[name] = _whole_count(own[event])
            facts[COUNTER_SCOPE] = ", ".join(filter(None, [event.scope, event.pmu, extent]))
        except Withheld as why:
            facts[why_missing_fact(name)] = str(why)
    return counts, facts


def _the_one_that_ran(readings: dict[Event, Reading]) -> Event:
    """The kinds of core of a hybrid CPU count differently, so their counts are never added."""
    ran = [event for event, reading in readings.items() if reading.running_ns]
    if ran[1:]:
        kinds = " and ".join(event.pmu for event in ran)
        choices = " or ".join(f"--cpus {event.cpus}" for event in ran)
        raise Withheld(f"it ran on {kinds}, whose counts do not add up; use {choices}")
    return ran[0] if ran else max(readings, key=lambda event: readings[event].errno)


def _whole_count(reading: Reading) -> int:
    if reading.errno:
        raise Withheld(f"the counter could not be opened: {os.strerror(reading.errno)}")
    if reading.running_ns < _LEAST_RUNNING * reading.enabled_ns:
        raise Withheld(
            "the PMU counted only part of the run; stop what else uses it, such as perf or the "
            "NMI watchdog"
        )
    if not (reading.value and reading.running_ns):
        raise Withheld("the counter stayed at 0")
    return reading.value
