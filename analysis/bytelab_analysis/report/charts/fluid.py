"""Fits matplotlib's SVG, which has one size and one set of colours, to a page that has many.

Shapes go in a frame that stretches sideways. Text is lifted out of it and placed in per cent, so
that it keeps its size on a phone. Classes take the place of styles and ids.
"""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from itertools import zip_longest
from xml.etree.ElementTree import Element, SubElement, fromstring, tostring

from bytelab_analysis.report.charts.model import legal

_SVG = "{http://www.w3.org/2000/svg}"
_SURPLUS_DIGITS = re.compile(r"(?<=\.\d)\d+")


@dataclass(frozen=True)
class Mark:
    """What the page needs to know about one artist."""

    kind: str
    hints: Sequence[str] = ()  # a tooltip for each of its shapes
    shift: tuple[float, float] = (0, 0)


def fluid(svg: str, marks: Mapping[str, Mark], width: int, height: int) -> str:
    view = {"viewBox": f"0 0 {width} {height}", "preserveAspectRatio": "none"}
    shapes = Element("svg", {"class": "plot", "height": str(height), **view})
    labels = []
    for group in fromstring(svg).iter(f"{_SVG}g"):
        if not (mark := marks.get(group.get("id", ""))):
            continue
        if (text := group.find(f".//{_SVG}text")) is not None:
            labels.append(_label(text, mark, width))
            continue
        parent = SubElement(shapes, "g", {"class": mark.kind})
        for path, hint in zip_longest(group.iter(f"{_SVG}path"), mark.hints):
            outline = " ".join(_SURPLUS_DIGITS.sub("", path.get("d", "")).split())
            _add_hint(SubElement(parent, "path", d=outline), hint)
    return "".join(tostring(element, encoding="unicode") for element in (shapes, *labels))


def _label(text: Element, mark: Mark, width: int) -> Element:
    x, y = (float(text.attrib[name]) for name in "xy")
    place = {"x": f"{100 * x / width:.2f}%", "y": f"{y + mark.shift[1]:.1f}"}
    label = Element("text", {"class": mark.kind, **place, "dx": f"{mark.shift[0]:g}"})
    label.text = text.text
    _add_hint(label, mark.hints[0])
    return label


def _add_hint(element: Element, hint: str | None) -> None:
    if hint:
        SubElement(element, "title").text = legal(hint)
