"""The range and scale of an axis, and which values get a label."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING

from bytelab_analysis.report.charts.model import CHARACTER, shortened
from bytelab_analysis.units import size_or_none

if TYPE_CHECKING:
    from bytelab_analysis.report.charts.canvas import Canvas

_LOG_BEYOND = 100  # the ratio of the ends beyond which a linear axis hides the small values
_NARROW_CHARACTERS = 40  # what fits under a panel on a phone


@dataclass(frozen=True)
class Axis:
    start: float  # at the left, or at the bottom
    end: float
    ticks: Sequence[tuple[float, str]] = ()
    title: str = ""
    scale: str = "linear"

    def clamped(self, value: float) -> float:
        return min(max(value, self.start), self.end)

    def moved(self, value: float, share: float) -> float:
        """The value that lies a share of the axis's length further on."""
        if self.scale == "log":
            return value * math.pow(self.end / self.start, share)
        return value + share * (self.end - self.start)


def _label(value: float) -> str:
    return f"{value:,.9f}".rstrip("0").rstrip(".")


def _size_label(size: float) -> str:
    for unit, shift in (("G", 30), ("M", 20), ("K", 10)):
        if size >= 1 << shift:
            return f"{_label(size / (1 << shift))}{unit}"
    return _label(size)


def compact(labels: Sequence[str]) -> list[str]:
    """16384 as 16K, where some labels are that long."""
    sizes = [size_or_none(label) or 0 for label in labels]
    if max(sizes) < 10_000:
        return list(labels)
    pairs = zip(labels, sizes, strict=True)
    return [_size_label(size) if size.bit_count() == 1 else label for label, size in pairs]


def value_axis(low: float, high: float, title: str) -> Axis:
    """From zero to a round number, or logarithmic where the values are far apart."""
    if high > _LOG_BEYOND * low > 0:
        first, last = math.floor(math.log10(low)), math.ceil(math.log10(high))
        powers = range(first, last + 1, math.ceil((last - first) / 6))
        ticks = [(10.0**power, _label(10.0**power)) for power in powers]
        return log_axis(10.0**first, 10.0**last, ticks, f"{title}, log scale")
    magnitude = 10.0 ** math.floor(math.log10(high / 5))
    step = next(n * magnitude for n in (1, 2, 2.5, 5, 10, 20) if n * magnitude * 5 >= high)
    count = math.ceil(high / step)
    ticks = [(n * step, _label(n * step)) for n in range(count + 1)]
    return Axis(0, count * step, ticks, title)


def log_axis(low: float, high: float, ticks: Sequence[tuple[float, str]], title: str) -> Axis:
    return Axis(low, high, ticks, title, "log")


def number_axis(low: float, high: float, title: str) -> Axis:
    """For sizes and offsets, so its labels fall on powers of two."""
    if low > 1 and high > _LOG_BEYOND * low:
        first, last = math.ceil(math.log2(low)), math.floor(math.log2(high))
        powers = range(first, last + 1, math.ceil((last - first) / 8))
        ticks = [(2.0**power, _size_label(2.0**power)) for power in powers]
        return log_axis(low, high, ticks, f"{title}, log scale")
    span = high - low or 1
    step = 2.0 ** math.ceil(math.log2(span / 8))
    values = (n * step for n in range(math.ceil(low / step), math.floor(high / step) + 1))
    return Axis(low, low + span, [(v, _label(v)) for v in values], title)


def ordinal_axis(labels: Sequence[str], title: str) -> Axis:
    """Evenly spaced. A value is the index of its label."""
    ticks = [(index, shortened(label, 14)) for index, label in enumerate(labels)]
    return Axis(-0.5, len(labels) - 0.5, ticks, title)


def label_below(canvas: "Canvas", axis: Axis, y: Axis, height: int) -> None:
    """As many as fit: those of the class `extra` are hidden where the panel is narrow."""
    needed = len(axis.ticks) * max((len(label) + 1 for _, label in axis.ticks), default=0)
    stride = 1
    while needed > stride * _NARROW_CHARACTERS:
        stride *= 2
    canvas.text((axis.moved(axis.start, 0.5), y.start), axis.title, "quiet middle", (0, 34))
    ticks: dict[str, list[float]] = {"": [], " extra": []}
    for index, (value, label) in enumerate(axis.ticks):
        if label and index % max(1, stride // 2) == 0:
            extra = " extra" if index % stride else ""
            ticks[extra].append(value)
            canvas.text((value, y.start), label, f"quiet middle{extra}", (0, 17))
    below = y.moved(y.start, -4 / height)
    for extra, values in ticks.items():
        canvas.lines([[(value, y.start), (value, below)] for value in values], f"tick{extra}")


def label_beside(canvas: "Canvas", axis: Axis, x: Axis, left: int) -> None:
    canvas.text((x.start, axis.end), axis.title, "quiet", (-left, -12))
    for value, label in axis.ticks:
        canvas.text((x.start, value), label, "quiet end", (-8, 4))


def room_beside(axis: Axis) -> int:
    """The pixels that its labels need."""
    return 12 + CHARACTER * max(3, *(len(label) for _, label in axis.ticks))
