"""Kconfig options as text, and what a final configuration lost of the ones asked for."""

import re
from collections.abc import Mapping

_SET = re.compile(r"^(CONFIG_\w+)=(.*?)\s*$", re.MULTILINE)
_UNSET = re.compile(r"^# (CONFIG_\w+) is not set\s*$", re.MULTILINE)


def parse_options(text: str) -> dict[str, str]:
    """Read a fragment or a whole `.config`. Both spellings of "off" become `n`."""
    return dict.fromkeys(_UNSET.findall(text), "n") | dict(_SET.findall(text))


def format_options(options: Mapping[str, str]) -> str:
    return "".join(f"{name}={value}\n" for name, value in sorted(options.items()))


def lost_options(wanted: Mapping[str, str], actual: Mapping[str, str]) -> list[str]:
    """Describe each wanted option that `actual` lacks. An absent option is off."""
    return [
        f"{name} is {actual.get(name, 'n')}, not {value}"
        for name, value in sorted(wanted.items())
        if actual.get(name, "n") != value and not _is_succeeded(name, value, actual)
    ]


def _is_succeeded(name: str, value: str, actual: Mapping[str, str]) -> bool:
    """From Linux 7.0, x86 offers lazy preemption in place of the voluntary kind."""
    is_gone = (name, value) == ("CONFIG_PREEMPT_VOLUNTARY", "y") and name not in actual
    return is_gone and actual.get("CONFIG_PREEMPT_LAZY") == "y"
