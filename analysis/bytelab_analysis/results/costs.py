"""What a run's trials took, from the samples' `cost_ns`. A cell's one-off set-up is left out."""

import statistics
from collections import defaultdict
from collections.abc import Iterable

from bytelab_analysis.model import Plan, Sample

Slot = tuple[str, str]  # a Cell.id and a target: what a round gives one trial

_STARTING_NS = 10**8  # a generous allowance for starting a process


def trial_costs(plan: Plan, samples: Iterable[Sample]) -> dict[Slot, list[float]]:
    """The seconds of each trial, in order. The first, which paid for the set-up, is capped."""
    cell_of = {trial.id: trial.cell for trial in plan.trials}
    trials: dict[Slot, list[Sample]] = defaultdict(list)
    for sample in samples:
        if sample.cost_ns and sample.trial in cell_of:
            trials[cell_of[sample.trial], sample.target].append(sample)
    costs = {}
    for slot, (first, *later) in trials.items():
        if later:
            most = max(sample.cost_ns for sample in later)
        elif first.scale:  # a score does not say how long its process ran
            most = first.cost_ns
        else:
            most = 2 * first.ns * first.of * (first.turns + 1) + _STARTING_NS
        costs[slot] = [min(first.cost_ns, most) / 1e9, *(s.cost_ns / 1e9 for s in later)]
    return costs


def typical_costs(plan: Plan, samples: Iterable[Sample]) -> dict[Slot, float]:
    return {slot: statistics.median(costs) for slot, costs in trial_costs(plan, samples).items()}


def budget_left(plan: Plan, samples: Iterable[Sample]) -> float:
    return plan.budget_s - sum(map(sum, trial_costs(plan, samples).values()))
