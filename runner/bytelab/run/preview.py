"""Watches a user's commands before the rounds begin, and acts on how long they took."""

from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass
from typing import cast

from bytelab.execute.footprints.watching import watch_new
from bytelab.run.sampling import suite_rounds
from bytelab.run.target import SharesHost, Target
from bytelab_analysis.model import Plan
from bytelab_analysis.results.costs import Slot, budget_left
from bytelab_analysis.rundir import Run
from bytelab_analysis.stats import Rule

_MOST_CONTROL_S = 0.5  # for all the trials of one that nothing waits for


@dataclass(frozen=True)
class Preview:
    trial_s: dict[Slot, float]
    untimed_s: float  # the warm-ups and checks that are still to come


def preview(run: Run, targets: Mapping[str, Target]) -> Preview | None:
    """Makes the watched runs of the first round, if it has only a user's cells on the host."""
    plan = run.plan
    on_host = all(plan.kind_of(name).shares_host for name in plan.targets)
    if run.samples or not (plan.trials and on_host and all(c.is_users for c in plan.cells)):
        return None
    cells, first = {cell.id: cell for cell in plan.cells}, plan.trials[0]
    entries, firsts = {}, {}
    for trial in plan.trials:
        if (trial.round, trial.screen) == (first.round, first.screen):
            target = cast(SharesHost, targets[trial.target])
            watched = target.executor.watcher, target.as_run(cells[trial.cell])
            entries[trial.cell, trial.target] = watched
            firsts[trial.cell, trial.target] = target.executor.counters, trial
    watch_new(entries.values())

    def trial_s(slot: Slot) -> float:
        (watcher, cell), (counters, trial) = entries[slot], firsts[slot]
        sighting = watcher.sighting(cell)
        twins = counters.needs_twin(cell, trial, sighting.outcome if sighting else None)
        return max(plan.layouts, 1) * (1 + twins) * watcher.run_s(cell)

    return Preview(
        {slot: trial_s(slot) for slot in entries},
        sum(watcher.untimed_s(cell) for watcher, cell in entries.values() if not cell.control),
    )


def trim_control(plan: Plan, seen: Preview) -> bool:
    """Cuts the control of `measure` down to one interval, or to nothing where that takes long.

    Beside other comparisons it only shows the noise, which their own intervals show as well.
    Returns whether the plan has changed.
    """
    controls = {cell.id for cell in plan.cells if cell.control}
    if plan.kind != "measure" or (len(plan.cells) - len(controls)) * len(plan.targets) < 2:
        return False
    rounds = Rule("sequential").fewest
    if (
        rounds * sum(s for (cell, _), s in seen.trial_s.items() if cell in controls)
        > _MOST_CONTROL_S
    ):
        rounds = 0
    before = len(plan.trials)
    plan.trials = [t for t in plan.trials if t.cell not in controls or t.round < rounds]
    return len(plan.trials) < before


def time_ahead(plan: Plan, seen: Preview) -> tuple[float, float]:
    """The least and the most seconds that the trials will take, with what still precedes them."""
    counts = Counter((trial.cell, trial.target) for trial in plan.trials)
    costs = {slot: seen.trial_s.get(slot, 0) for slot in counts}
    planned = sum(costs[slot] * count for slot, count in counts.items())
    budget = budget_left(plan, [])
    first_interval = Rule("sequential").fewest * sum(costs.values())
    least = max(planned, min(first_interval, budget))
    suites = {cell.id for cell in plan.cells if cell.score}
    beyond = suite_rounds(plan) * sum(cost for (cell, _), cost in costs.items() if cell in suites)
    return seen.untimed_s + least, seen.untimed_s + max(least, budget, beyond)
