"""Sizes as people type them, and figures as the lab prints them. Every unit is binary."""

import math
import re
from fractions import Fraction

from bytelab_analysis.model import Value, spell

GIB = 1 << 30
_SIZE = re.compile(r"(0x[0-9a-f]{1,32}|\d[\d_]{0,32}(?:\.\d{1,9})?) *(?:([kmgt])(?:i?b)?|b)?", re.A)


def size_or_none(value: Value) -> int | None:
    """The bytes in 4096, "0x20", "256K", "256 KiB" or "1.5m"; None for anything else."""
    match = _SIZE.fullmatch(spell(value).strip().lower())
    if not match:
        return None
    number, unit = match[1].replace("_", ""), match[2] or " "
    amount = Fraction(int(number, 16) if "x" in number else number) * 1024 ** " kmgt".index(unit)
    return int(amount) if amount.denominator == 1 else None


def canonical(value: Value) -> int | str:
    """A key under which "64K", "64KiB" and 65536 are equal."""
    size = size_or_none(value)
    return spell(value) if size is None else size


def format_size(size: int) -> str:
    """`64 KiB`, or plain bytes where no unit divides it."""
    for unit, shift in (("GiB", 30), ("MiB", 20), ("KiB", 10)):
        if size and size % (1 << shift) == 0:
            return f"{size >> shift} {unit}"
    return f"{size:,} B"


def format_number(value: float) -> str:
    """Three significant digits, and no exponent."""
    if not value or not math.isfinite(value):
        return f"{value:g}"
    rounded = float(f"{value:.3g}")
    return f"{rounded:,.{max(0, 2 - math.floor(math.log10(abs(rounded))))}f}"


def format_count(value: float) -> str:
    """As format_number, but a count is exact, so it keeps every whole digit."""
    return f"{value:,.0f}" if abs(value) >= 1000 else format_number(value)


def time_unit(ns: float) -> tuple[str, float]:
    """The unit that suits a time, and the nanoseconds in it."""
    return next((u for u in (("s", 1e9), ("ms", 1e6), ("µs", 1e3)) if ns >= u[1]), ("ns", 1.0))


def format_time(ns: float) -> str:
    unit, scale = time_unit(ns)
    return f"{format_number(ns / scale)} {unit}"


def format_percent(share: float) -> str:
    """`0.5%`, `5%`, `7.2%`, `43%`"""
    percent = share * 100
    return f"{percent:.2g}%" if 0.01 <= percent < 10 else f"{percent:,.0f}%"


def size_unit(size: float) -> tuple[str, float]:
    """The unit that suits a size, and the bytes in it."""
    units = (("GiB", 1 << 30), ("MiB", 1 << 20), ("KiB", 1 << 10))
    return next((unit for unit in units if size >= unit[1]), ("B", 1))


def format_duration(seconds: float) -> str:
    """A rough wait: `40 s`, `12 min`, `3 h`."""
    for unit, scale in (("h", 3600), ("min", 60)):
        if seconds >= 2 * scale:
            return f"{round(seconds / scale):,} {unit}"
    return f"{float(f'{math.ceil(seconds):.2g}'):.0f} s"
