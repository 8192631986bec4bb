"""The marks in a planned cell that stand for what only the executor knows, such as @{scratch}."""

import re
from collections.abc import Callable, Mapping

from bytelab.privacy.home import home, real_home
from bytelab.privacy.spellings import LABEL, spell

_VALUES = rf"scratch|home|realhome|tree|ms|bytes|seed|secret:{LABEL}"
_TOKEN = re.compile(rf"@\{{({_VALUES}|at|x[89a-f][0-9a-f])\}}")
_VALUE_TOKEN = re.compile(rf"(@\{{(?:{_VALUES})\}})")
_SECRET_TOKEN = re.compile(rf"@\{{secret:({LABEL})\}}")
_RAW_BYTE = re.compile("[\udc80-\udcff]")  # how Python carries a byte that is not UTF-8
_RAW_BASE = 0xDC00


def literal(text: str) -> str:
    """A user's text in a form that JSON can hold, and that `fill` gives back unchanged."""
    escaped = _TOKEN.sub(r"@{at}{\1}", text)
    return _RAW_BYTE.sub(lambda match: f"@{{x{ord(match[0]) - _RAW_BASE:x}}}", escaped)


def fill(text: str, values: Mapping[str, str]) -> str:
    """A token without a value stays as it is. Secrets come from the environment."""

    def value(match: re.Match[str]) -> str:
        name = match[1]
        if name.startswith("secret:"):
            return spell(name.removeprefix("secret:")) or match[0]
        if name == "realhome":
            return real_home()
        if name.startswith("x"):
            return chr(_RAW_BASE + int(name[1:], 16))
        return "@" if name == "at" else values.get(name, match[0])

    return _TOKEN.sub(value, text) if "@{" in text else text


def at_home(text: str) -> str:
    """Fills a text that needs no value of a trial's: only the home folder, and any secret."""
    return fill(text, {"home": home()})


def map_text(planned: str, change: Callable[[str], str]) -> str:
    """Keeps the tokens that stand for values. `change` plans the user's text between them anew."""
    parts = _VALUE_TOKEN.split(planned)
    parts[::2] = [change(fill(part, {})) for part in parts[::2]]
    return "".join(parts)


def secret_labels(planned: str) -> list[str]:
    return _SECRET_TOKEN.findall(planned)
