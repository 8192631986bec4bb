"""What a chart is made of, before anything is drawn. A colour is a variable of palette.css."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from bytelab_analysis.stats import Estimate

COLOURS = 7  # s0 to s6
SHADES = (1.25, 1.5, 2, 4, 8)  # the slowdowns at which h1 to h5 begin
CHARACTER = 7  # pixels, about
MAX_DOTS = 20  # for the rounds of one estimate
Span = tuple[float, float]


@dataclass(frozen=True)
class Point:
    x: float
    estimate: Estimate
    rounds: Sequence[float] = ()


@dataclass(frozen=True)
class Series:
    colour: str
    points: Sequence[Point]
    joined: bool = True


@dataclass(frozen=True)
class Lines:
    title: str
    series: Sequence[Series]
    x: str
    y: str
    reach: Span  # the least and the greatest value to show, which panels may share
    names: Sequence[str] = ()  # of evenly spaced places along x; without them, x is a number
    shaded: Sequence[Span] = ()  # along x
    margin: Span | None = None  # around 1, where the values are ratios


@dataclass(frozen=True)
class Bar:
    colour: str
    text: str  # the median in words
    estimate: Estimate
    rounds: Sequence[float]


@dataclass(frozen=True)
class Bars:
    rows: Sequence[tuple[str, Sequence[Bar]]]  # a label with no bars is a heading
    title: str = ""


@dataclass(frozen=True)
class Heat:
    title: str
    sizes: Sequence[str]
    distances: Sequence[str]
    slowdowns: Mapping[tuple[int, int], float]  # by row and column


Panel = Lines | Bars | Heat


@dataclass(frozen=True)
class Chart:
    title: str
    caption: str  # how to read it
    panels: Sequence[Panel]
    legend: Sequence[tuple[str, str, str]] = ()  # "box" or "line", a colour, and its meaning


class Picture(NamedTuple):
    body: str  # SVG elements
    width: int
    height: int


def colour(index: int) -> str:
    return f"s{index % COLOURS}"
