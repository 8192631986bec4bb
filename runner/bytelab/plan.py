"""Orders cells into trials. The same seed always gives the same plan."""

import random
import secrets
import statistics
from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from itertools import product

from bytelab.experiments.expand import Definition
from bytelab.privacy.planning import Concealer, declare_secrets
from bytelab_analysis.errors import InputError
from bytelab_analysis.model import (
    NATIVE,
    WITH,
    Cell,
    Environment,
    Experiment,
    Plan,
    Sample,
    Tier,
    Trial,
    digest,
)
from bytelab_analysis.results.costs import Slot
from bytelab_analysis.summary import matches
from bytelab_analysis.target_kinds import ENVIRONMENT, HOST, KERNEL

ROUNDS: dict[Tier, int] = {"quick": 8, "default": 8, "full": 20}  # before any is added
MAX_ROUNDS = 10_000
MAX_TRIALS = 1_000_000
_SCREENING_ROUNDS = 2


def build_plan(
    definitions: Sequence[Definition],
    rounds: int,
    seed: int | None = None,
    targets: Sequence[str] = (),
    target_kinds: Mapping[str, str] | None = None,
    controls: bool = True,
    environments: Sequence[Environment] = (),
) -> Plan:
    """Every round runs each cell once on each target, and each experiment's baseline twice.

    `targets` names kernels, as --kernel does, unless `target_kinds` gives a name another kind.
    Each of `environments` is a target on the host or, if there are kernels, one with each of those.
    """
    seed = secrets.randbits(32) if seed is None else seed
    names = list(dict.fromkeys(targets)) or [NATIVE]
    stated = {NATIVE: HOST.name, **(target_kinds or {})}
    if environments and targets:
        names = [name + WITH + each.name for name in names for each in environments]
    elif environments:
        names = [each.name for each in environments]
        stated = dict.fromkeys(names, ENVIRONMENT.name)
    kinds = {name: stated.get(name, KERNEL.name) for name in names}
    plan = Plan(seed, rounds, [], [], [], targets=names, target_kinds=kinds)
    plan.environments = list(environments)
    declare_secrets(cell for definition in definitions for cell, _ in definition.cells)
    for definition in definitions:
        concealer = Concealer()
        cells = [concealer.cell(cell) for cell, _ in definition.cells]
        experiment = _with_baseline(concealer.experiment(definition.experiment), cells)
        twin = next((c for c in cells if _is_baseline(c, experiment)), cells[0])
        plan.experiments.append(experiment)
        plan.cells += cells
        if controls:
            plan.cells.append(replace(twin, control=True, profile=False, counters=False))
    set_rounds(plan, rounds)
    return plan


def set_rounds(plan: Plan, rounds: int) -> None:
    """Schedules the plan afresh. A search is only screened; its finalists are chosen later."""
    if (count := len(plan.cells) * rounds * len(plan.targets)) > MAX_TRIALS:
        raise InputError(f"{count:,} trials are over the limit of {MAX_TRIALS:,}; lower --rounds")
    searches = {experiment.name for experiment in plan.experiments if experiment.search}
    screened = [c for c in plan.cells if c.experiment in searches and not c.control]
    plan.rounds = rounds
    plan.trials = list(_schedule(plan, screened, _SCREENING_ROUNDS, screen=True))
    plan.trials += _schedule(plan, [c for c in plan.cells if c.experiment not in searches], rounds)


def confirmation_trials(plan: Plan, samples: Iterable[Sample]) -> list[Trial]:
    """Schedules the baseline and the best cells of each screened search, to be measured afresh.

    Discarding bytes would always beat delivering them, so each delivery has its own best.
    """
    cell_of = {trial.id: trial.cell for trial in plan.trials}
    speeds: dict[str, list[float]] = defaultdict(list)
    for sample in samples:
        if sample.screen and sample.status == "ok":
            speeds[cell_of[sample.trial]].append(sample.speed)
    scheduled = {trial.cell for trial in plan.trials if not trial.screen}

    finalists: list[Cell] = []
    for experiment in plan.experiments:
        cells = [cell for cell in plan.cells if cell.experiment == experiment.name]
        if any(cell.id in scheduled for cell in cells):
            continue
        rivals = [c for c in cells if c.id in speeds and not _is_baseline(c, experiment)]
        rivals.sort(key=lambda cell: -statistics.geometric_mean(speeds[cell.id]))
        finalists += [c for c in cells if c.control or _is_baseline(c, experiment)]
        for delivery in dict.fromkeys(cell.delivery for cell in rivals):
            finalists += [c for c in rivals if c.delivery == delivery][: experiment.search]
    return list(_schedule(plan, finalists, plan.rounds))


def further_trials(plan: Plan, wave: Mapping[Slot, int]) -> list[Trial]:
    """Schedules so many more rounds for each slot, after the plan's last and within the limits."""
    first = 1 + max((trial.round for trial in plan.trials if not trial.screen), default=-1)
    trials: list[Trial] = []
    for offset in range(min(max(wave.values(), default=0), MAX_ROUNDS - first)):
        slots = {slot for slot, rounds in wave.items() if rounds > offset}
        if len(plan.trials) + len(trials) + len(slots) <= MAX_TRIALS:
            trials += _schedule_round(plan, slots, first + offset)
    return trials


def _schedule_round(
    plan: Plan, slots: Collection[Slot], number: int, screen: bool = False
) -> Iterator[Trial]:
    """An experiment's cells stay together, so that drift hits them alike.

    A cell runs back to back on the targets that share a machine, in a shuffled order. A machine
    runs all of its cells before the next does; whichever went first goes last in the next round.
    """
    machines: dict[str, list[str]] = defaultdict(list)
    for target in plan.targets[:: -1 if number % 2 else 1]:
        machines[plan.machine_of(target)].append(target)
    for targets in machines.values():
        groups: dict[str, list[str]] = defaultdict(list)
        for cell in plan.cells:
            if any((cell.id, target) in slots for target in targets):
                groups[cell.experiment].append(cell.id)
        rng = random.Random(digest(plan.seed, number, targets[0], screen))
        for group in rng.sample(list(groups.values()), len(groups)):
            for cell_id in rng.sample(group, len(group)):
                for target in rng.sample(targets, len(targets)) if targets[1:] else targets:
                    if (cell_id, target) in slots:
                        trial_id = digest(plan.seed, cell_id, number, target, screen)
                        yield Trial(trial_id, cell_id, number, target, screen)


def _schedule(plan: Plan, cells: list[Cell], rounds: int, screen: bool = False) -> Iterator[Trial]:
    slots = set(product((cell.id for cell in cells), plan.targets))
    for number in range(rounds if slots else 0):
        yield from _schedule_round(plan, slots, number, screen)


def _is_baseline(cell: Cell, experiment: Experiment) -> bool:
    """Keys that a sweep adds only when it runs are left out."""
    planned = {k: v for k, v in experiment.baseline.items() if k in cell.params}
    return matches(cell.params, planned)


def _with_baseline(experiment: Experiment, cells: list[Cell]) -> Experiment:
    """The first cell stands in where no baseline is named, or the named one was filtered out."""
    named = experiment.baseline
    if named and any(_is_baseline(cell, experiment) for cell in cells):
        return experiment
    keys = [key for key in named if key in cells[0].params] or cells[0].params
    return replace(experiment, baseline=named | {key: cells[0].params[key] for key in keys})
