"""Matplotlib, set up so that the user's settings do not matter and its SVG suits the page."""

import io
import logging
import os
import re
import warnings
from collections.abc import Callable, Iterator
from contextlib import chdir, contextmanager, nullcontext
from typing import Any

from bytelab_analysis.document.charts.model import Picture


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
    from matplotlib.backends.backend_svg import FigureCanvasSVG
    from matplotlib.figure import Figure

# Matplotlib knows no CSS variables, so each is drawn in a stand-in colour and replaced afterwards.
_VARIABLES = ["ink", "quiet", "rule", "grey", *(f"{kind}{n}" for kind in "sh" for n in range(7))]
PAINT = {name: f"#abcd{number:02}" for number, name in enumerate(_VARIABLES)}
_DPI = 72  # at which SVG's units are the page's pixels
_SETTINGS: dict[Any, Any] = {
    **dict.fromkeys(("axes.labelcolor", "xtick.color", "ytick.color"), PAINT["quiet"]),
    **{f"axes.spines.{side}": False for side in ("left", "right", "top", "bottom")},
    "axes.axisbelow": True,
    "axes.facecolor": "none",
    "axes.titley": 1,  # or it measures every tick to place a title
    "font.size": 11,
    "grid.color": PAINT["rule"],
    "lines.markeredgewidth": 0,
    "svg.fonttype": "none",
    "text.color": PAINT["ink"],
    "text.parse_math": False,
    "ytick.left": False,
}
# What the page does not need: the ids of groups, the list of fonts, and surplus digits.
_SURPLUS = re.compile(r' id="[\w.]+_\d+"|font-family: [^;"]+;?|(?<=\.\d\d)\d+')
_TAG = re.compile(r"<[^>]+>\s*")


def to_svg(draw: Callable[[Figure], None], width: int, name: str) -> Picture:
    """`name` keeps its ids apart from those of the page's other pictures."""
    with matplotlib.rc_context(), warnings.catch_warnings():
        matplotlib.rcdefaults()
        matplotlib.rcParams.update(_SETTINGS | {"svg.hashsalt": name})
        # The browser sets the text, in fonts of its own.
        warnings.filterwarnings("ignore", "Glyph .* missing|Matplotlib currently does not support")
        figure, file = Figure((width / _DPI, 1), _DPI, frameon=False), io.StringIO()
        draw(figure)
        FigureCanvasSVG(figure).print_svg(file)  # type: ignore[no-untyped-call]
    body = file.getvalue().partition("</defs>")[2].rpartition("</svg>")[0]
    return Picture(_TAG.sub(_tidied, body).strip(), width, round(figure.bbox.height))


def _tidied(match: re.Match[str]) -> str:
    tag = " ".join(_SURPLUS.sub("", match[0]).split())
    return re.sub(r"#abcd(\d\d)", lambda paint: f"var(--{_VARIABLES[int(paint[1])]})", tag)
