"""cliffs.json as plain data (docs/cliffs.md).

A distance is (destination - source) mod PAGE. The kernel's pages begin at offset 0, so for a read
it is the buffer's page offset less the file position, and for a write it is the negative of that.
"""

from dataclasses import dataclass, field
from pathlib import Path
from typing import Annotated, Literal

from msgspec import Meta

from bytelab_analysis.rundir import read_json, write_json

CLIFFS = "cliffs.json"
PAGE = 4096
LINE = 64
MIN_SLOWDOWN = 1.3  # anything less is a ripple
OPERATIONS = ("rep-movsb", "memcpy", "read", "pipe-read", "write", "pipe-write")

Axis = Literal["distance", "size", "next-page"]  # the last is slow when that page is untouched
Positive = Annotated[float, Meta(gt=0)]


@dataclass(frozen=True)
class Band:
    """The distances from `first` to `last`, again every `period`. It wraps if first > last."""

    first: int
    last: int
    period: int = PAGE
    holes: int = 0  # its multiples are not slow; 0 without holes

    @property
    def width(self) -> int:
        return (self.last - self.first) % self.period + 1

    def contains(self, distance: int) -> bool:
        in_hole = self.holes > 0 and distance % self.holes == 0
        return (distance - self.first) % self.period < self.width and not in_hole


@dataclass(frozen=True)
class Edges:
    """Where a soft cliff could as well be said to begin and to end: two distances for each."""

    first: tuple[int, int]
    last: tuple[int, int]

    def __str__(self) -> str:
        begins, ends = (
            f"at {low:,}" if low == high else f"between {low:,} and {high:,}"
            for low, high in (self.first, self.last)
        )
        return f"it begins {begins}, and ends {ends}"


@dataclass(frozen=True)
class Workaround:
    """A change that was measured against the slow case. `low` and `high` bound `speedup`."""

    action: str
    speedup: Positive
    low: Positive
    high: Positive
    distance: int | None = None  # where to move to, if that is the action


@dataclass(frozen=True)
class Cliff:
    """The screening says where it is. Every ratio and time is from the confirmation."""

    operation: str
    axis: Axis
    first: int  # the first slow distance or size
    last: int  # the last; below `first` when distances wrap
    slowdown: Positive
    low: Positive  # the 95% interval of `slowdown`
    high: Positive
    period: Annotated[int, Meta(ge=0)] = PAGE  # distances repeat with it; 0 for sizes
    size: int = 0  # the bytes in each slow call that was timed
    distance: int | None = None  # at which a size cliff was measured
    slow_ns: float = 0  # one call inside the cliff
    fast_ns: float = 0  # one call of its control
    sufferers: str = ""
    workaround: Workaround | None = None  # None when nothing that was tried helped
    holes: Annotated[int, Meta(ge=0)] = 0  # distances that are multiples of this are not slow
    edges: Edges | None = None  # None when `first` and `last` are sharp

    def contains(self, value: int) -> bool:
        """Whether a size, or a distance (any whole number), is slow."""
        if self.axis == "size":
            return self.first <= value <= self.last
        return Band(self.first, self.last, self.period or PAGE, self.holes).contains(value)

    @property
    def where(self) -> str:
        """The cliff's place in words, such as `distances 1 to 31`."""
        if self.axis == "size":
            return f"size{self._span} B, at distance {self.distance or 0:,}"
        if self.axis == "next-page":
            return f"{self._distances}, if the page after the source is untouched"
        return self._distances

    @property
    def _span(self) -> str:
        if self.first == self.last:
            return f" {self.first:,}"
        about = "about " if self.edges else ""
        return f"s {about}{self.first:,} to {self.last:,}"

    @property
    def _distances(self) -> str:
        but = f", except multiples of {self.holes:,}" if self.holes else ""
        if self.period in (0, PAGE):
            wraps = " (through 0)" if self.first > self.last else ""
            return f"distance{self._span}{wraps}{but}"
        if (self.first, self.last) == (0, self.period - 1):
            return "every distance"
        if (self.first, self.last) == (1, self.period - 1):
            return f"every distance that is not a multiple of {self.period:,}"
        return f"distance{self._span} in every {self.period:,}{but}"


@dataclass(frozen=True)
class Curve:
    """A screening sweep, for charts only: nothing in it has been confirmed."""

    operation: str
    axis: Axis
    ns: list[Positive]  # of one call, at each of `x`
    sizes: list[int] = field(default_factory=list)  # empty on the distance axis
    size: int = 0  # held fixed while distances vary
    distance: int = 0  # held fixed while sizes vary

    @property
    def x(self) -> list[int]:
        return self.sizes or list(range(len(self.ns)))


@dataclass(frozen=True)
class Skipped:
    operation: str
    reason: str
    failed: bool = False  # its probe went wrong, as opposed to having no way to run here


@dataclass(frozen=True)
class CliffMap:
    cliffs: list[Cliff]  # by operation, the worst first
    curves: list[Curve] = field(default_factory=list)
    skipped: list[Skipped] = field(default_factory=list)

    @property
    def screened(self) -> list[str]:
        """The operations for which an absent cliff means that none was found."""
        return list(dict.fromkeys(curve.operation for curve in self.curves))

    @property
    def failed(self) -> bool:
        return any(skip.failed for skip in self.skipped)


def write_cliffs(file: Path, found: CliffMap) -> None:
    write_json(file, found, indent=-1)


def load_cliffs(run_path: Path) -> CliffMap | None:
    """Reads a run's map, or returns None if the run did not look for cliffs."""
    file = run_path / CLIFFS
    return read_json(file, CliffMap) if file.exists() else None
