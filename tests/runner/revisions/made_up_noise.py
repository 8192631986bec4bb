"""Carries a plan out on a made-up machine that drifts, and stalls in one trial of twenty."""

import math
from pathlib import Path

from bytelab.experiments.expand import Definition
from bytelab_analysis.model import Cell, Experiment, Sample
from bytelab_analysis.rundir import Run

TRIAL_NS = 20e6


def experiment(cells):
    planned = [(Cell("e", f"c{n}", {"n": n}, [["true"]]), "quick") for n in range(cells)]
    return [Definition(Experiment("e", "e"), planned)]


def carry_out(plan, follow_up, slowdown, rng, noise):
    """`slowdown(cell, target)` multiplies the time."""
    by_id, samples, trials = {cell.id: cell for cell in plan.cells}, [], list(plan.trials)
    while trials:
        for trial in trials:
            cell = by_id[trial.cell]
            ns = TRIAL_NS * slowdown(cell.name, trial.target)
            if noise:
                ns *= (1 + 0.25 * math.sin(len(samples) / 200)) * rng.lognormvariate(0, noise)
                ns *= 1.6 if rng.random() < 0.05 else 1
            fields = {"params": cell.params, "target": trial.target, "cost_ns": int(ns)}
            samples.append(
                Sample(trial.id, "e", cell.name, trial.round, "ok", 1, int(ns), **fields)
            )
        trials = follow_up(plan, samples)
        plan.trials += trials
    return Run(Path(), {"finished": "now"}, plan, samples)
