"""Chooses and fills the chart for an experiment's results."""

import math
from collections import defaultdict
from collections.abc import Mapping, Sequence
from statistics import median_low

from bytelab_analysis.figures import format_result
from bytelab_analysis.model import Experiment, Value, spell
from bytelab_analysis.report.charts import axes
from bytelab_analysis.report.charts.bars import Bar, Row, bar_panel
from bytelab_analysis.report.charts.heat import heat_legend, heat_panel
from bytelab_analysis.report.charts.lines import Point, Series, line_panel
from bytelab_analysis.report.charts.model import COLOURS, Chart, Legend, Panel, colour
from bytelab_analysis.report.grouping import GROUPS, group_of, grouped
from bytelab_analysis.stats import Estimate
from bytelab_analysis.summary import Result
from bytelab_analysis.units import GIB, canonical, time_unit

Sides = Mapping[str, Sequence[Result]]  # by the label of a run or a kernel
_MAX_BARS, _MAX_PANELS, _MAX_ORDINAL = 40, 24, 24
_GRID = ("size", "distance")
_GROUP_COLOURS = {"": "s0", "delivered": "s0", "discarded": "s1", "reference": "grey"}


def result_chart(experiment: Experiment, sides: Sides, colours: Mapping[str, int]) -> Chart | None:
    """None if nothing was measured. `colours` keeps each side's colour the same in every chart."""
    drawing = _Drawing(experiment, sides)
    if not drawing.measured:
        return None
    varying = {key: values for key, values in drawing.values.items() if len(values) > 1}
    on_grid = all(key in result.params for result in drawing.measured for key in _GRID)
    if on_grid and all(len(drawing.values[key]) > 2 for key in _GRID):
        return drawing.heat()
    if experiment.x in varying:
        return drawing.lines(experiment.x)
    numeric = [key for key, values in varying.items() if not math.isnan(sum(map(_number, values)))]
    if numeric and max(map(len, sides.values())) > _MAX_BARS:
        return drawing.lines(max(numeric, key=lambda key: len(varying[key])))
    return drawing.bars(colours)


def _number(value: Value) -> float:
    """NaN for a word."""
    try:
        number = float(canonical(value))
    except ValueError:
        return math.nan
    return number if math.isfinite(number) else math.nan


def _name(result: Result, keys: Sequence[str]) -> str:
    params = [(key, spell(result.params[key])) for key in keys if key in result.params]
    return ", ".join(value if key == "name" else f"{key}={value}" for key, value in params)


class _Drawing:
    def __init__(self, experiment: Experiment, sides: Sides) -> None:
        self.experiment, self.sides = experiment, sides
        self.measured = [result for results in sides.values() for result in results if result.ok]
        counted = all(result.throughput for result in self.measured)
        self.metric = experiment.metric if counted else "time"
        times = [result.time.median for result in self.measured if result.time]
        unit = (
            time_unit(median_low(times or [0])) if self.metric == "time" else ("GiB/s", float(GIB))
        )
        self.unit, self.scale = unit
        seen: dict[str, dict[str, None]] = defaultdict(dict)
        for result in self.measured:
            for key, value in result.params.items():
                seen[key][spell(value)] = None
        self.values = {key: self._ordered(list(values)) for key, values in seen.items()}

    @staticmethod
    def _ordered(values: list[str]) -> list[str]:
        return values if math.isnan(sum(map(_number, values))) else sorted(values, key=_number)

    def _figures(self, result: Result) -> tuple[Estimate, list[float]]:
        """Its estimate and its rounds, in the chart's unit."""
        timed = self.metric == "time"
        found = result.time if timed else result.throughput
        assert found
        low, high = (end and end / self.scale for end in (found.low, found.high))
        values = [(s.ns / (s.ops or 1) if timed else s.speed) / self.scale for s in result.ok]
        return Estimate(found.median / self.scale, low, high, found.n), values

    def _hint(self, result: Result) -> str:
        return "{}: {} ({})".format(result.name, *format_result(result, self.metric))

    def _chart(self, caption: str, panels: Sequence[Panel], legend: Legend) -> Chart:
        if any(result.accel == "tcg" for result in self.measured):
            caption += " Emulated figures say nothing about real hardware."
        if len(panels) > _MAX_PANELS:
            caption += f" The first {_MAX_PANELS} of {len(panels):,} panels; the table has all."
        title = self.experiment.title or self.experiment.name
        return Chart(title, caption, panels[:_MAX_PANELS], legend)

    def bars(self, colours: Mapping[str, int]) -> Chart:
        several = len(self.sides) > 1
        bars: dict[str, list[Bar]] = defaultdict(list)
        for side, results in self.sides.items():
            for result in (result for result in results if result.ok):
                kind = colour(colours[side]) if several else _GROUP_COLOURS[group_of(result)]
                text = format_result(result, self.metric)[0]
                text += "" if result.status == "ok" else f", {result.status}"
                bars[result.name].append(
                    Bar(kind, text, *self._figures(result), self._hint(result))
                )
        cells = list({result.name: result for result in self.measured}.values())
        rows = [
            item if isinstance(item, str) else Row(item.name, bars[item.name])
            for item in grouped(cells[:_MAX_BARS])
        ]
        way = "Shorter" if self.metric == "time" else "Longer"
        caption = f"{way} is faster. Bars are medians, lines 95% intervals, and dots rounds."
        if len(cells) > _MAX_BARS:
            caption += f" The first {_MAX_BARS} of {len(cells):,} cells; the table has all."
        legend = [(f"bar {colour(colours[side])}", side) for side in self.sides if several]
        return self._chart(caption, [bar_panel(rows)], legend)

    def _facets(self, keys: Sequence[str], needed: Sequence[str]) -> dict[str, list[Result]]:
        """One for each side, kind of delivery and value of `keys`."""
        facets: dict[str, list[Result]] = defaultdict(list)
        for side, results in self.sides.items():
            for result in results:
                if result.ok and all(key in result.params for key in needed):
                    delivery = result.planned.delivery if result.planned else ""
                    group = GROUPS[delivery] if delivery else ""
                    facets[" · ".join(filter(None, [side, group, _name(result, keys)]))] += [result]
        return facets

    def _others(self, *taken: str) -> list[str]:
        """The parameters that still tell results apart."""
        return [
            key
            for key, values in self.values.items()
            if key not in taken
            and (len(values) > 1 or any(key not in result.params for result in self.measured))
        ]

    def lines(self, key: str) -> Chart:
        others = self._others(key)
        by_line = others
        while len({_name(result, by_line) for result in self.measured}) > COLOURS:
            by_line = by_line[:-1]
        facets = self._facets(others[len(by_line) :], [key])
        drawn = [result for results in facets.values() for result in results]
        names = dict.fromkeys(_name(result, by_line) for result in drawn)
        kinds = {name: colour(index) for index, name in enumerate(names)}

        labels = self.values[key]
        places: dict[str, float] = {label: _number(label) for label in labels}
        if len(labels) <= _MAX_ORDINAL or math.isnan(sum(places.values())):
            places = {label: index for index, label in enumerate(labels)}
            x = axes.ordinal_axis(axes.compact(labels), key)
        else:
            x = axes.number_axis(min(places.values()), max(places.values()), key)
        estimates = [self._figures(result)[0] for result in drawn]
        medians = [estimate.median for estimate in estimates]
        top = min(max(e.high or e.median for e in estimates), 1.5 * max(medians))
        y = axes.value_axis(min(medians), top, self.unit)

        legend = [(f"line {kind}", name) for name, kind in kinds.items() if name]
        panels: list[Panel] = []
        ghosts: list[Series] = []
        for title, results in facets.items():
            points: dict[str, list[Point]] = defaultdict(list)
            for result in sorted(results, key=lambda r: places[spell(r.params[key])]):
                e, values = self._figures(result)
                at = places[spell(result.params[key])]
                point = Point(at, e.median, e.low, e.high, values, self._hint(result))
                points[_name(result, by_line)].append(point)
            series = [Series(kinds[name], line) for name, line in points.items()]
            if not by_line and len(self.sides) == 1 and len(facets) > COLOURS:
                # One line a panel: the first is repeated behind the others, to compare with.
                if not ghosts:
                    ghosts.append(Series("grey", series[0].points, marked=False))
                    legend.append(("line grey", f"{title}, repeated in every panel"))
                series = ghosts + series
            panels.append(line_panel(title, series, x, y, 180 if len(facets) <= 4 else 110))
        way = "Lower" if self.metric == "time" else "Higher"
        caption = f"{way} is faster. Medians, with their 95% intervals."
        if len(drawn) < len(self.measured):
            caption += f" Cells with no {key} are in the table only."
        if any((estimate.high or 0) > y.end for estimate in estimates):
            caption += " Some reach beyond the top."
        return self._chart(caption, panels, legend)

    def heat(self) -> Chart:
        rows, columns = ({v: place for place, v in enumerate(self.values[key])} for key in _GRID)
        panels = []
        for title, results in self._facets(self._others(*_GRID), _GRID).items():
            cells = {}
            for result in results:
                median = self._figures(result)[0].median
                at = rows[spell(result.params["size"])], columns[spell(result.params["distance"])]
                cells[at] = 1 / median if self.metric == "time" else median, self._hint(result)
            panels.append(
                heat_panel(title, ("size", axes.compact([*rows])), ("distance", [*columns]), cells)
            )
        caption = "How much slower each median is than the fastest distance at the same size."
        return self._chart(caption, panels, heat_legend())
