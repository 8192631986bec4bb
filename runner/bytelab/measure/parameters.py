"""The values of -L and -P, which are put into commands as hyperfine puts them: as they are."""

import itertools
import math
import re
from collections.abc import Mapping, Sequence
from decimal import Decimal, InvalidOperation

from bytelab_analysis.errors import InputError
from bytelab_analysis.units import canonical

MAX_VALUES = 1000

Axes = dict[str, list[str]]


def axes(
    lists: Sequence[tuple[str, str]], scan: tuple[str, str, str] | None, step: str | None
) -> Axes:
    if step and not scan:
        raise InputError("--parameter-step-size needs --parameter-scan")
    given = [(key, _split(text)) for key, text in lists]
    given += [(scan[0], _range(scan[1], scan[2], step))] if scan else []
    found: Axes = {}
    for key, values in given:
        if not re.fullmatch(r"\w[\w.-]*", key):
            raise InputError(f"'{key}' cannot name a parameter; use letters, digits and _")
        if key in found:
            raise InputError(f"the parameter '{key}' is given twice")
        if len(set(map(canonical, values))) < len(values):
            raise InputError(f"the parameter '{key}' has one value twice")
        found[key] = values
    if math.prod(map(len, found.values())) > MAX_VALUES:
        raise InputError(f"the parameters have over {MAX_VALUES:,} combinations; use fewer")
    return found


def combinations(axes: Axes) -> list[dict[str, str]]:
    """Lists the combinations in hyperfine's order: the first parameter changes fastest."""
    backwards = itertools.product(*reversed(axes.values()))
    return [dict(zip(axes, reversed(values), strict=True)) for values in backwards]


def substitute(text: str, values: Mapping[str, str]) -> str:
    """Fills in each `{parameter}`. Other braces stay, since awk and the shell need them."""
    return re.sub(r"\{([^{}]+)\}", lambda match: values.get(match[1], match[0]), text)


def _split(text: str) -> list[str]:
    r"""Splits a list of values at its commas. `\,` is a comma, and `\\` a backslash."""
    values = [""]
    for piece in re.findall(r"\\[\\,]|.", text, re.DOTALL):
        if piece == ",":
            values.append("")
        else:
            values[-1] += piece[-1]
    return values


def _range(first: str, last: str, step: str | None) -> list[str]:
    low, high, stride = map(_number, (first, last, step or "1"))
    if not step and (low % 1 or high % 1):
        raise InputError("--parameter-scan over decimals needs --parameter-step-size")
    if stride <= 0 or high < low:
        raise InputError("--parameter-scan needs MIN at most MAX, and a step above 0")
    count = min(int((high - low) / stride), MAX_VALUES) + 1
    return [f"{low + stride * number if number else low:f}" for number in range(count)]


def _number(text: str) -> Decimal:
    try:
        if (number := Decimal(text)).is_finite() and abs(number.adjusted()) < 20:
            return number
    except InvalidOperation:
        pass
    raise InputError(f"--parameter-scan: '{text}' is not a number; for other values use -L")
