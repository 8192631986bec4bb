"""The marks in a planned cell that stand for what only the executor knows, such as @{scratch}."""

import re
from collections.abc import Mapping

_NAMES = r"scratch|home|tree|ms|bytes|seed|at|x[89a-f][0-9a-f]"
_TOKEN = re.compile(rf"@\{{({_NAMES})\}}")
_RAW_BYTE = re.compile("[\udc80-\udcff]")  # how Python carries a byte that is not UTF-8
_RAW_BASE = 0xDC00


def literal(text: str) -> str:
    """A user's text in a form that JSON can hold, and that `fill` gives back unchanged."""
    escaped = _TOKEN.sub(r"@{at}{\1}", text)
    return _RAW_BYTE.sub(lambda match: f"@{{x{ord(match[0]) - _RAW_BASE:x}}}", escaped)


def fill(text: str, values: Mapping[str, str]) -> str:
    """A token without a value stays as it is."""

    def value(match: re.Match[str]) -> str:
        name = match[1]
        if name.startswith("x"):
            return chr(_RAW_BASE + int(name[1:], 16))
        return "@" if name == "at" else values.get(name, match[0])

    return _TOKEN.sub(value, text) if "@{" in text else text
