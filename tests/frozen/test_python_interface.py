"""What a release offered to programs is still there: each name, with its parameters in order.

A line of the list is MODULE:NAME and its parameters, with = after one that has a default.
"""

import inspect
import pkgutil
from pathlib import Path

RELEASED = (Path(__file__).parent / "python-interface-1.txt").read_text().splitlines()


def still_takes(function, released):
    found = inspect.signature(function).parameters.values()
    now = [each.name + "=" * (each.default is not each.empty) for each in found]
    if all(each.kind is each.KEYWORD_ONLY for each in found):
        now.sort(key=lambda name: released.index(name) if name in released else len(released))
    return now[: len(released)] == released and all("=" in name for name in now[len(released) :])


def test_new_parameters_come_last_and_have_defaults():
    broken = []
    for name, *released in map(str.split, RELEASED):
        found = pkgutil.resolve_name(name)
        if released and not still_takes(found, released):
            broken.append(name)
    assert len(RELEASED) > 100
    assert broken == []
