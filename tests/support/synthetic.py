"""Runs with made-up samples, for testing the analysis without timing anything."""

import random

from bytelab.plan import build_plan, confirmation_trials
from bytelab_analysis.model import Sample, cell_name
from bytelab_analysis.rundir import (
    MANIFEST,
    SampleLog,
    create_run,
    load_run,
    write_json,
    write_plan,
)


def synthetic_run(
    path, definitions, measure, rounds=10, targets=(), accel="native", noise=0.01, environments=()
):
    """Plans `definitions` for real, and takes the samples from `measure(cell, trial)`.

    `measure` returns a speed in GiB/s, a dict of Sample fields (with `gib` for the speed and
    `point` for a sweep's coordinates), or a list of such dicts.
    """
    plan = build_plan(definitions, rounds, seed=1, targets=targets, environments=environments)
    cells = {cell.id: cell for cell in plan.cells}
    jitter = random.Random(1)

    def samples_of(trial):
        cell = cells[trial.cell]
        made = measure(cell, trial)
        records = made if isinstance(made, list) else [made]
        for record in records:
            fields = dict(record) if isinstance(record, dict) else {"gib": record}
            params = cell.params | fields.pop("point", {})
            if gib := fields.pop("gib", None):
                fields = {
                    "bytes": 1 << 30,
                    "ns": round(1e9 / gib * jitter.lognormvariate(0, noise)),
                } | fields
            yield Sample(
                trial.id,
                cell.experiment,
                cell_name(params),
                trial.round,
                **{"status": "ok", "params": params, "target": trial.target, "accel": accel}
                | {"control": cell.control, "screen": trial.screen, "of": len(records)}
                | fields,
            )

    create_run(path, {}, plan)
    log = SampleLog(path)
    for trial in plan.trials:
        log.append(list(samples_of(trial)))
    for trial in confirmation_trials(plan, load_run(path).samples):
        plan.trials.append(trial)
        log.append(list(samples_of(trial)))
    log.close()
    write_plan(path, plan)
    described = {target: {"accel": accel} for target in plan.targets}
    times = {"started": "2026-01-01T00:00:00Z", "finished": "2026-01-01T00:05:00Z"}
    write_json(path / MANIFEST, load_run(path).manifest | times | {"targets": described})
    return load_run(path)
