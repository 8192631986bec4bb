"""Groups a run's samples into results, each with its footprint and its counts by place."""

from collections import defaultdict
from collections.abc import Iterable

from bytelab_analysis.model import BENCHMARK, Experiment, Footprint, Plan
from bytelab_analysis.modes import Mode
from bytelab_analysis.perf.layout import FOLDER, CellProfile, file_stem
from bytelab_analysis.results.costs import typical_costs
from bytelab_analysis.results.metrics import METRICS, Metric, work_of
from bytelab_analysis.results.result import Result
from bytelab_analysis.rundir import Run, read_json
from bytelab_analysis.stats import Rule
from bytelab_analysis.units import canonical


def _rule(plan: Plan, mode: Mode) -> Rule:
    if mode.counted:
        return Rule("spread", plan.margin)
    return Rule("sequential" if plan.budget_s else "fixed", plan.margin)


def _declared_metrics(plan: Plan, experiment: Experiment) -> tuple[Metric, ...]:
    names = (plan.metric, experiment.metric, *experiment.also)
    return tuple(METRICS[name] for name in names if name and name not in METRICS)


def group_samples(run: Run) -> Iterable[Result]:
    cells = {cell.id: (place, cell) for place, cell in enumerate(run.plan.cells)}
    by_trial = {trial.id: cells.get(trial.cell) for trial in run.plan.trials}
    targets = {target: place for place, target in enumerate(run.plan.targets)}
    apart = {experiment.name for experiment in run.plan.experiments if not experiment.paired}
    costs = typical_costs(run.plan, run.samples)
    declared = {each.name: _declared_metrics(run.plan, each) for each in run.plan.experiments}
    starts = {cell.experiment: place for place, cell in reversed(cells.values())}
    groups: dict[tuple[object, ...], tuple[int, Result]] = {}
    for s in run.samples:
        if s.screen and s.status == "ok":
            continue
        key = (s.experiment, s.cell, s.target, s.accel, s.control)
        if key not in groups:
            place, cell = by_trial.get(s.trial) or (len(groups), None)
            paired, rule = s.experiment not in apart, _rule(run.plan, s.mode)
            cost = costs.get((cell.id, s.target), 0) if cell else 0
            own = declared.get(s.experiment, ())
            groups[key] = place, Result(*key, s.params, cell, [], paired, rule, cost, declared=own)
        groups[key][1].samples.append(s)

    def order(entry: tuple[int, Result]) -> tuple[object, ...]:
        """Sweeps run shuffled, so their points are put in order here. Scores go by benchmark."""
        place, result = entry
        values = [canonical(value) for value in result.params.values()]
        group = place, ""
        if result.planned and result.planned.score:
            group = starts[result.planned.experiment], str(result.params.get(BENCHMARK, ""))
        return targets.get(result.target, 0), group, place, [(type(v) is str, v) for v in values]

    results = [result for _, result in sorted(groups.values(), key=order)]
    _add_footprints(run, results)
    if run.manifest:  # a run that is judged in memory has no folder
        _add_places(run, results)
    return results


def _add_places(run: Run, results: list[Result]) -> None:
    cells: dict[str, list[Result]] = defaultdict(list)  # a sweep's points share one profile
    for result in results:
        if result.mode.counted and result.planned and result.ok and not result.control:
            cells[file_stem(result.experiment, result.planned.name, result.target)].append(result)
    for stem, points in cells.items():
        if not (path := run.path / FOLDER / f"{stem}.json").exists():
            continue
        work = sum(work_of(sample) for point in points for sample in point.ok)
        places = {
            metric: {place: total / work for place, total in totals.items()}
            for count, totals in read_json(path, CellProfile).places.items()
            if (metric := METRICS.get(f"{count}_per_byte"))
        }
        for point in points:
            point.places = places


def footprints(run: Run) -> dict[tuple[str, str, str], Footprint]:
    """A run's footprints, by experiment, planned cell and target. Controls share their cell's."""
    if not (bearers := [sample for sample in run.samples if sample.footprint]):
        return {}
    names = {cell.id: cell.name for cell in run.plan.cells}
    name_of = {trial.id: names.get(trial.cell, "") for trial in run.plan.trials}
    return {
        (s.experiment, name_of.get(s.trial, ""), s.target): s.footprint
        for s in bearers
        if s.footprint
    }


def _add_footprints(run: Run, results: list[Result]) -> None:
    known = footprints(run)
    used = {target for (*_, target), footprint in known.items() if footprint.own_tree is not False}
    environments = {target: run.plan.environment_of(target) for target in run.plan.targets}
    for result in results:
        result.environment = environments.get(result.target)
        if result.planned:
            result.footprint = known.get((result.experiment, result.planned.name, result.target))
            result.tree_unused = bool(result.footprint) and result.target not in used
