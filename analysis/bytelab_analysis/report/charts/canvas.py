"""Matplotlib, set up so that neither the user's settings nor their home directory matter."""

import io
import logging
import math
import os
import warnings
from collections.abc import Callable, Iterator, Sequence
from contextlib import chdir, contextmanager, nullcontext
from functools import cache
from typing import Any

from bytelab_analysis.report.charts.axes import Axis
from bytelab_analysis.report.charts.fluid import Mark, fluid
from bytelab_analysis.report.charts.model import legal


@contextmanager
def _undisturbed() -> Iterator[None]:
    """Matplotlib reads settings as it loads, and complains if its cache must be temporary."""
    ours = {"MATPLOTLIBRC": os.devnull, "MPLBACKEND": "svg"}
    theirs = {name: os.environ[name] for name in ours if name in os.environ}
    log = logging.getLogger("matplotlib")
    level = log.level
    log.setLevel(logging.ERROR)
    os.environ.update(ours)
    try:
        # One in the working directory would come before MATPLOTLIBRC.
        with chdir("/") if os.path.exists("matplotlibrc") else nullcontext():
            yield
    finally:
        log.setLevel(level)
        for name in ours:
            del os.environ[name]
        os.environ.update(theirs)


with _undisturbed():
    import matplotlib
    from matplotlib.artist import Artist
    from matplotlib.axes import Axes
    from matplotlib.backends.backend_svg import FigureCanvasSVG
    from matplotlib.collections import Collection, LineCollection, PolyCollection
    from matplotlib.figure import Figure
    from matplotlib.text import Text

XY = tuple[float, float]
Box = tuple[float, float, float, float]  # x from and to, y from and to
_WIDTH, _DPI = 1000, 72  # at 72 dots an inch, SVG's units are the page's pixels
_SETTINGS: dict[Any, Any] = {
    "axes.titley": 1,  # or it measures every tick to place a title that is not there
    "path.simplify": False,
    "path.snap": False,
    "svg.fonttype": "none",
    "svg.hashsalt": "bytelab",
    "text.parse_math": False,
}


class Canvas:
    """Axes to draw on, in the data's units. A `kind` is a list of classes of chart.css."""

    def __init__(self, axes: Axes, height: int) -> None:
        self._axes, self._height = axes, height
        self.artists: list[Artist] = []
        self.marks: dict[str, Mark] = {}

    def scale(self, x: Axis, y: Axis, top: int = 0, bottom: int = 0) -> None:
        """`top` and `bottom` are pixels left free for labels."""
        axes = self._axes
        axes.set_position((0, bottom / self._height, 1, 1 - (top + bottom) / self._height))
        if axes.get_xscale() != x.scale:
            axes.set_xscale(x.scale)
        if axes.get_yscale() != y.scale:
            axes.set_yscale(y.scale)
        axes.set_xlim(x.start, x.end)
        axes.set_ylim(y.start, y.end)

    def text(self, at: XY, text: str, kind: str = "", shift: XY = (0, 0), hint: str = "") -> None:
        """`shift` is in pixels, right and down."""
        if words := " ".join(legal(text).split()):
            artist = self._axes.add_artist(Text(*at, words, clip_on=False))
            self._keep(artist, Mark(kind, [hint], shift))

    def lines(self, lines: Sequence[Sequence[XY]], kind: str, hints: Sequence[str] = ()) -> None:
        # Matplotlib cuts unfilled lines off at the figure's edge. The style sheet unfills them.
        if lines:
            self._collect(LineCollection(lines, facecolors="black"), kind, hints)

    def dots(self, points: Sequence[XY], kind: str, hints: Sequence[str] = ()) -> None:
        """Lines of no length with round ends, which stay round when a panel is stretched."""
        if hints:
            self.lines([[point, point] for point in points], kind, hints)
        elif points:
            gap = (math.nan, math.nan)
            self.lines([[xy for point in points for xy in (point, point, gap)]], kind)

    def areas(self, areas: Sequence[Sequence[XY]], kind: str, hints: Sequence[str] = ()) -> None:
        if areas:
            self._collect(PolyCollection(areas), kind, hints)

    def boxes(self, boxes: Sequence[Box], kind: str, hints: Sequence[str] = ()) -> None:
        self.areas([[(a, c), (b, c), (b, d), (a, d)] for a, b, c, d in boxes], kind, hints)

    def _collect(self, collection: Collection, kind: str, hints: Sequence[str]) -> None:
        # With several links, a lone path is not turned into a marker that needs an id.
        collection.set_urls(["", ""])
        self._axes.add_collection(collection, autolim=False)
        collection.set_clip_on(False)
        self._keep(collection, Mark(kind, hints))

    def _keep(self, artist: Artist, mark: Mark) -> None:
        name = f"mark-{len(self.artists)}"
        artist.set_gid(name)
        artist.set_zorder(1)
        self.artists.append(artist)
        self.marks[name] = mark


@cache
def _stage() -> tuple[FigureCanvasSVG, Axes]:
    """One figure serves every panel, as making axes takes longer than drawing on them."""
    figure = Figure(dpi=_DPI, frameon=False)
    axes = figure.add_axes((0, 0, 1, 1))
    axes.set_axis_off()
    return FigureCanvasSVG(figure), axes


def drawn(draw: Callable[[Canvas], None], height: int) -> str:
    with matplotlib.rc_context(), warnings.catch_warnings():
        matplotlib.rcdefaults()
        matplotlib.rcParams.update(_SETTINGS)
        # The browser sets the text, in fonts of its own.
        warnings.filterwarnings("ignore", "Glyph .* missing|Matplotlib currently does not support")
        backend, axes = _stage()
        backend.figure.set_size_inches(_WIDTH / _DPI, height / _DPI)
        canvas, svg = Canvas(axes, height), io.StringIO()
        try:
            draw(canvas)
            backend.print_svg(svg, metadata={"Date": None})  # type: ignore[no-untyped-call]
        finally:
            for artist in canvas.artists:
                artist.remove()
    return fluid(svg.getvalue(), canvas.marks, _WIDTH, height)
