"""Chooses and fills the chart for an experiment's results, in any metric."""

import math
from collections import defaultdict
from collections.abc import Mapping, Sequence
from statistics import median_low

from bytelab_analysis.document.charts import model
from bytelab_analysis.document.charts.model import COLOURS, Bar, Chart, Panel, Point, Series, colour
from bytelab_analysis.model import Experiment, Value, spell
from bytelab_analysis.report.cell_words import label
from bytelab_analysis.report.grouping import GROUPS, group_of, grouped
from bytelab_analysis.results.metrics import Metric
from bytelab_analysis.stats import Estimate
from bytelab_analysis.summary import Result
from bytelab_analysis.units import canonical
from bytelab_analysis.wording.figures import display_unit, format_result

Sides = Mapping[str, Sequence[Result]]  # by the label of a run or a kernel
_MAX_BARS, _MAX_PANELS, _MAX_ORDINAL = 40, 24, 24
_GRID = ("size", "distance")
_GROUP_COLOURS = {"": "s0", "delivered": "s0", "discarded": "s1", "reference": "grey"}


def result_chart(
    experiment: Experiment, metric: Metric, sides: Sides, colours: Mapping[str, int]
) -> Chart | None:
    """An experiment's chart; None if no result has the metric.

    `colours` keeps a side's colour the same in every chart.
    """
    sides = {side: [r for r in results if metric in r.metrics] for side, results in sides.items()}
    if not (sides := {side: results for side, results in sides.items() if results}):
        return None
    drawing = _Drawing(experiment, metric, sides)
    varying = {key: values for key, values in drawing.values.items() if len(values) > 1}
    on_grid = all(key in result.params for result in drawing.measured for key in _GRID)
    if on_grid and metric.is_speed and all(len(drawing.values[key]) > 2 for key in _GRID):
        return drawing.heat()
    if experiment.x in varying:
        return drawing.lines(experiment.x)
    numeric = [key for key, values in varying.items() if not math.isnan(sum(map(_number, values)))]
    if numeric and max(map(len, sides.values())) > _MAX_BARS:
        return drawing.lines(max(numeric, key=lambda key: len(varying[key])))
    return drawing.bars(colours)


def _number(value: Value) -> float:
    """A parameter's value as a number, or NaN for a word."""
    try:
        number = float(canonical(value))
    except ValueError:
        return math.nan
    return number if math.isfinite(number) else math.nan


def _name(result: Result, keys: Sequence[str]) -> str:
    params = [(key, spell(result.params[key])) for key in keys if key in result.params]
    return ", ".join(value if key == "name" else f"{key}={value}" for key, value in params)


class _Drawing:
    def __init__(self, experiment: Experiment, metric: Metric, sides: Sides) -> None:
        self.experiment, self.metric, self.sides = experiment, metric, sides
        self.measured = [result for results in sides.values() for result in results]
        middle = median_low(v for result in self.measured for v in result.values(metric).values())
        self.unit, self.scale = display_unit(self.measured[0].unit_of(metric), middle)
        seen: dict[str, dict[str, None]] = defaultdict(dict)
        for result in self.measured:
            for key, value in result.params.items():
                seen[key][spell(value)] = None
        self.values = {
            key: [*values] if math.isnan(sum(map(_number, values))) else sorted(values, key=_number)
            for key, values in seen.items()
        }

    def _figures(self, result: Result) -> tuple[Estimate, list[float]]:
        """A result's estimate and its rounds, in the chart's unit."""
        values = [value / self.scale for value in result.values(self.metric).values()]
        return result.rule.interval(values), values

    def _chart(
        self, caption: str, panels: Sequence[Panel], legend: Sequence[tuple[str, str, str]]
    ) -> Chart:
        if any(result.mode.emulated for result in self.measured):
            caption += " Emulated figures say nothing about real hardware."
        if len(panels) > _MAX_PANELS:
            caption += f" The first {_MAX_PANELS} of {len(panels):,} panels; the table has all."
        title = self.experiment.title or self.experiment.name
        return Chart(title, caption, panels[:_MAX_PANELS], legend)

    def _caption(self, more: str, less: str) -> str:
        way = more if self.metric.better == "higher" else less
        lines = "their spread" if self.metric.counted else "95% intervals"
        return (
            f"{self.metric.label[0].upper()}{self.metric.label[1:]}: {way} is "
            f"{'faster' if self.metric.is_speed else 'better'}. "
            f"Medians, with thin lines for {lines} and dots for single rounds."
        )

    def _row(self, result: Result) -> str:
        words = label(self.experiment, result)
        return f"{result.name}: {words}" if words and len(result.params) <= 2 else result.name

    def bars(self, colours: Mapping[str, int]) -> Chart:
        several = len(colours) > 1
        bars: dict[str, list[Bar]] = defaultdict(list)
        for side, results in self.sides.items():
            for result in results:
                paint = colour(colours[side]) if several else _GROUP_COLOURS[group_of(result)]
                text = format_result(result, self.metric)[0]
                text += "" if result.status == "ok" else f", {result.status}"
                bars[result.name].append(Bar(paint, text, *self._figures(result)))
        cells = list({result.name: result for result in self.measured}.values())
        rows = [
            (item, []) if isinstance(item, str) else (self._row(item), bars[item.name])
            for item in grouped(cells[:_MAX_BARS])
        ]
        caption = self._caption("longer", "shorter")
        if len(cells) > _MAX_BARS:
            caption += f" The first {_MAX_BARS} of {len(cells):,} cells; the table has all."
        legend = [("box", colour(colours[side]), side) for side in self.sides if several]
        return self._chart(caption, [model.Bars(rows)], legend)

    def _facets(self, keys: Sequence[str], needed: Sequence[str]) -> dict[str, list[Result]]:
        """A facet for each side, kind of delivery and value of `keys`."""
        facets: dict[str, list[Result]] = defaultdict(list)
        mixed = {*map(group_of, self.measured)} >= {"delivered", "discarded"}
        for side, results in self.sides.items():
            for result in results:
                if all(key in result.params for key in needed):
                    group = GROUPS[group_of(result)] if mixed else ""
                    where = f"{side} (no effect)" if result.unaffected else side
                    facets[" · ".join(filter(None, [where, group, _name(result, keys)]))] += [
                        result
                    ]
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
        others = sorted(self._others(key), key=lambda k: k not in self.experiment.baseline)
        by_line = others
        while len({_name(result, by_line) for result in self.measured}) > COLOURS:
            by_line = by_line[:-1]
        facets = self._facets(others[len(by_line) :], [key])
        drawn = [result for results in facets.values() for result in results]
        line_of = {id(result): _name(result, by_line) for result in drawn}
        if not others and len(facets) <= COLOURS and all(result.environment for result in drawn):
            # Each environment has a single line, so they share a panel.
            line_of = {id(result): side for side, results in facets.items() for result in results}
            facets = {"": drawn}
        names = dict.fromkeys(line_of.values())
        paints = {name: colour(index) for index, name in enumerate(names)}

        ticks = self.values[key]
        places: dict[str, float] = {tick: _number(tick) for tick in ticks}
        if ordinal := len(ticks) <= _MAX_ORDINAL or math.isnan(sum(places.values())):
            places = {tick: index for index, tick in enumerate(ticks)}
        estimates = [self._figures(result)[0] for result in drawn]
        medians = [estimate.median for estimate in estimates]
        highest = max(estimate.high or estimate.median for estimate in estimates)
        reach = min(medians), min(highest, 1.5 * max(medians))

        panels, axis = [], self.experiment.labels.get(key, key)
        for title, results in facets.items():
            points: dict[str, list[Point]] = defaultdict(list)
            for result in sorted(results, key=lambda r: places[spell(r.params[key])]):
                at = places[spell(result.params[key])]
                points[line_of[id(result)]].append(Point(at, *self._figures(result)))
            series = [Series(paints[name], line) for name, line in points.items()]
            panels.append(model.Lines(title, series, axis, self.unit, reach, ticks * ordinal))
        caption = self._caption("higher", "lower")
        if len(drawn) < len(self.measured):
            caption += f" Cells with no {key} are in the table only."
        if highest > reach[1]:
            caption += " Some reach beyond the top."
        labels = self.experiment.labels
        legend = [
            ("line", paints[n], f"{n}: {labels[n]}" if n in labels else n) for n in names if n
        ]
        return self._chart(caption, panels, legend)

    def heat(self) -> Chart:
        sizes, distances = (self.values[key] for key in _GRID)
        panels = []
        for title, results in self._facets(self._others(*_GRID), _GRID).items():
            speeds = {}
            for result in results:
                size, distance = (spell(result.params[key]) for key in _GRID)
                at = sizes.index(size), distances.index(distance)
                speeds[at] = median_low(result.speeds.values())
            fastest = {row: speed for (row, _), speed in sorted(speeds.items(), key=lambda e: e[1])}
            slowdowns = {at: fastest[at[0]] / speed for at, speed in speeds.items()}
            panels.append(model.Heat(title, sizes, distances, slowdowns))
        caption = "How much slower each median is than the fastest distance at the same size."
        shades = [f"under {model.SHADES[0]}x slower", *(f"from {step}x" for step in model.SHADES)]
        return self._chart(caption, panels, [("box", f"h{n}", s) for n, s in enumerate(shades)])
