"""Draws timelines as one page that needs no network. The same runs give the same bytes."""

import math
from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path

import jinja2

from bytelab_analysis.errors import cannot_create
from bytelab_analysis.files.atomic import replacing
from bytelab_analysis.history import wording
from bytelab_analysis.history.snapshot import SeriesKey
from bytelab_analysis.history.timeline import Shift, Timeline
from bytelab_analysis.units import format_number
from bytelab_analysis.wording.figures import display_unit

_WIDTH, _HEIGHT = 1000, 100  # of a sparkline's own coordinates; the page stretches them
_LEAST_SPAN = math.log(1.2)  # so that a steady cell looks flat


@dataclass(frozen=True)
class _Sparkline:
    label: str
    points: str
    marks: list[int]  # across, where it changed
    top: str
    bottom: str
    latest: str


def render_history(timelines: Sequence[Timeline], out: Path) -> Path:
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader("bytelab_analysis.history", "."),
        autoescape=True,
        trim_blocks=True,
    )
    machines = [_machine(timeline) for timeline in timelines]
    try:
        out.mkdir(parents=True, exist_ok=True)
    except OSError as error:
        raise cannot_create(out, error) from error
    with replacing(out / "index.html") as draft:
        page = environment.get_template("page.html")
        draft.write_bytes(page.render(machines=machines, width=_WIDTH, height=_HEIGHT).encode())
    return out / "index.html"


def _machine(timeline: Timeline) -> dict[str, object]:
    shifts = [*timeline.whole_shifts, *timeline.changes]
    lines: dict[SeriesKey | None, _Sparkline] = {}
    if not all(map(math.isnan, timeline.drift)):
        pace = map(math.exp, timeline.drift)
        lines[None] = _sparkline(timeline, "all cells together", pace, "x", timeline.whole_shifts)
    experiments: dict[str, list[_Sparkline]] = defaultdict(list)
    for key in timeline.keys:
        values = (run.medians.get(key, math.nan) for run in timeline.runs)
        own = [shift for shift in timeline.changes if shift.key == key]
        lines[key] = _sparkline(timeline, wording.cell_label(key), values, key.unit, own)
        experiments[key.experiment].append(lines[key])
    return {
        "name": timeline.machine,
        "sentences": wording.timeline_sentences(timeline),
        "first": wording.run_label(timeline.runs[0]),
        "last": wording.run_label(timeline.runs[-1]),
        "drift": lines.get(None),
        "changes": [
            (wording.shift_sentence(shift), wording.difference_lines(shift), lines[shift.key])
            for shift in shifts
        ],
        "experiments": experiments,
    }


def _sparkline(
    timeline: Timeline, label: str, values: Iterable[float], unit: str, shifts: list[Shift]
) -> _Sparkline:
    """Runs are evenly spaced, and values lie on a logarithmic scale."""
    logs = {place: math.log(v) for place, v in enumerate(values) if not math.isnan(v)}
    span = max(max(logs.values()) - min(logs.values()), _LEAST_SPAN)
    top = (max(logs.values()) + min(logs.values()) + span) / 2
    step = _WIDTH / max(len(timeline.runs) - 1, 1)
    points = [f"{place * step:.0f},{(top - v) / span * _HEIGHT:.0f}" for place, v in logs.items()]
    places = {id(run): place for place, run in enumerate(timeline.runs)} if shifts else {}
    name, scale = display_unit(unit, math.exp(top - span))

    def spelt(log: float) -> str:
        return f"{format_number(math.exp(log) / scale)}{'' if name == 'x' else ' '}{name}"

    return _Sparkline(
        label,
        " ".join([points[0], *points]),  # a lone point is drawn only as a line to itself
        [round((places[id(shift.after)] - 0.5) * step) for shift in shifts],
        *map(spelt, (top, top - span, logs[max(logs)])),
    )
