"""Reads scores with a user's regular expression, in the unit that the user declares."""

import re
from collections.abc import Iterator

from bytelab_analysis.harnesses.reading import NS_IN, NUMBER, Reading, printed
from bytelab_analysis.model import Better, Scale, Scoring

OPERATIONS = "ops"  # the unit of a figure that says how many operations the run did
_BYTE_RATE = re.compile(r"([kKMGT]?)(i?)B/s(?:ec)?")
_RATE = re.compile(r"(.*)/s(?:ec|econd)?")
_NAME_GROUPS = ("benchmark", "name")
_MAX_UNIT = 40


def scoring(pattern: str, unit: str, better: Better | None) -> Scoring:
    """Checks a pattern and its declaration. Raises ValueError."""
    try:
        _figure_group(re.compile(pattern))
    except (re.error, OverflowError, RecursionError) as error:
        raise ValueError(f"the pattern is no regular expression: {error}") from None
    if len(unit) > _MAX_UNIT or not unit.isprintable():
        raise ValueError("the unit must be a short text, such as ms, MB/s or points")
    if not (better := better or _evident_direction(unit)):
        raise ValueError(
            "say whether a higher or a lower figure is better; only a time, a rate and `ops` "
            "tell that by their unit"
        )
    return Scoring(pattern=pattern, unit=unit, better=better)


def _evident_direction(unit: str) -> Better | None:
    if unit.removesuffix("/op") in NS_IN:
        return "lower"
    return "higher" if unit == OPERATIONS or _RATE.fullmatch(unit) else None


def _figure_group(pattern: re.Pattern[str]) -> int:
    naming = {pattern.groupindex.get(name) for name in _NAME_GROUPS}
    others = [number for number in range(1, pattern.groups + 1) if number not in naming]
    if "score" not in pattern.groupindex and len(others) != 1:
        raise ValueError(
            r"the pattern needs one group around the figure, as in 'took ([\d.]+)'; "
            "among several, name it (?P<score>...)"
        )
    return pattern.groupindex.get("score") or others[0]


def scale_of(declared: Scoring) -> tuple[Scale, float]:
    """The scale of a pattern's figures, and the factor that brings them to it."""
    unit, better = declared.unit, declared.better
    if better == "lower" and (ns := NS_IN.get(unit.removesuffix("/op"))):
        return Scale("ns", better), ns
    if better == "higher" and (found := _BYTE_RATE.fullmatch(unit)):
        power = " KMGT".index(found[1].upper() or " ")
        return Scale("B/s", better), (1024 if found[2] else 1000) ** power
    if found := _RATE.fullmatch(unit):
        return Scale(f"{found[1] or 1}/s", better), 1
    return Scale(unit, better), 1


def read(text: str, declared: Scoring) -> Iterator[Reading]:
    """A pattern without a group called `benchmark` gives readings without a name."""
    pattern = re.compile(declared.pattern, re.MULTILINE)
    group, (scale, factor) = _figure_group(pattern), scale_of(declared)
    for found in pattern.finditer(text):
        if found[group] is None:
            continue
        figure = re.sub(r"^\.", "0.", found[group].strip().removesuffix("."))
        if not re.fullmatch(NUMBER, figure):
            raise ValueError(
                f"the pattern's group matched {figure[:40]!r}, and not a number such as 1234.5 "
                "or 1,234.5"
            )
        name = next(filter(None, map(found.groupdict().get, _NAME_GROUPS)), "")
        yield printed(name, figure, scale, factor)
