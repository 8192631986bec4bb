"""Event names as perf spells them: `cycles`, `cycles:u` or `cpu_core/cycles/u`."""

import re
from typing import NamedTuple

_HYBRID = re.compile(r"(cpu_\w+|(?:armv\d|apple)_\w+)/(.+)/:?([A-Za-z]*)")
_MODIFIED = re.compile(r"(.+):([ukhHGIpP]+)")
_ALIASES = {"cpu-cycles": "cycles", "cs": "context-switches"}


class Event(NamedTuple):
    name: str
    pmu: str  # the kind of core, on a CPU that has several
    user_only: bool


def parse_event(spelling: str) -> Event:
    name, pmu, modifiers = spelling, "", ""
    if hybrid := _HYBRID.fullmatch(name):
        pmu, name, modifiers = hybrid.groups()
    if modified := _MODIFIED.fullmatch(name):
        name, modifiers = modified[1], modifiers + modified[2]
    return Event(_ALIASES.get(name, name), pmu, "u" in modifiers and "k" not in modifiers)
