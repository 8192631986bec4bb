"""Counted runs of a base and a patched kernel, with made-up counts. No guest is booted."""

from dataclasses import replace

from authoring import define
from bytelab_analysis.perf.layout import CellProfile, Recording, file_stem, write_profile
from bytelab_analysis.profiles.load import COUNTED_EVENT
from bytelab_analysis.rundir import MANIFEST, load_run, write_json, write_plan
from synthetic import synthetic_run

BASE, HEAD = "stock@base", "stock@patched"
PAGES, ROUNDS = 2048, 3
# For each page that goes through a pipe, by place.
PIPE = {
    "kernel_instructions": {"pipe_write": 300, "pipe_read": 300, "alloc_pages": 1200},
    "user_instructions": {"": 10},
    "bulk_bytes": {"copy_page_from_iter": 4096, "copy_page_to_iter": 4096},
    "locked": {"mutex_lock in pipe_write": 2, "free_pages": 6},
    "barriers": {},
    "switches": {"pipe_read": 0.125},
    "misaligned_bytes": {},
}


def plus(counts=PIPE, **more):
    """Adds to the counts. A number goes to pipe_write, and a list gives one for each round."""
    added = {name: dict(places) for name, places in counts.items()}
    for name, places in more.items():
        for place, n in (places if isinstance(places, dict) else {"pipe_write": places}).items():
            had = added[name].get(place, 0)
            added[name][place] = [had + each for each in n] if isinstance(n, list) else had + n
    return added


def _in_round(places, number):
    amounts = {p: n[number % ROUNDS] if isinstance(n, list) else n for p, n in places.items()}
    return {place: round(PAGES * n) for place, n in amounts.items()}


def patched_run(folder, cells, base=PIPE, reached=None, changed=("pipe_write",), fields=(), **plan):
    """`cells` has each cell's counts on the head. `reached(cell, target)` fills Sample.reached."""
    folder.mkdir(exist_ok=True)
    reached = reached or (lambda *_: {"pipe_write": PAGES})

    def counts(cell, target):
        return cells[cell.name] if target == HEAD else base

    def measure(cell, trial):
        own = counts(cell, trial.target).items()
        metrics = {name: sum(_in_round(places, trial.round).values()) for name, places in own}
        made = {"bytes": PAGES * 4096, "ns": 10**8, "metrics": metrics}
        return made | {"reached": reached(cell.name, trial.target)} | dict(fields)

    body = "".join(f'[[experiment.cell]]\nname = "{name}"\ncommand = "true"\n' for name in cells)
    definitions = define(folder, body, name="pipes")
    path = folder / "run"
    run = synthetic_run(path, definitions, measure, ROUNDS, [BASE, HEAD], "count")
    write_plan(path, replace(run.plan, accel="count", margin=0.01, **plan))
    if changed is not None:
        run.manifest["targets"][HEAD]["changed_functions"] = sorted(changed)
    write_json(path / MANIFEST, run.manifest)
    for cell in run.plan.cells:
        for target in run.plan.targets:
            _write_profile(path / "profiles", cell, target, counts(cell, target))
    return load_run(path)


def _write_profile(folder, cell, target, counts):
    totals = {
        name: {p: sum(_in_round(places, n)[p] for n in range(ROUNDS)) for p in places}
        for name, places in counts.items()
        if name != "user_instructions"
    }
    stacks = totals.pop("kernel_instructions")
    file = f"{file_stem(cell.experiment, cell.name, target)}-0.folded"
    recording = Recording(0, "true", file, COUNTED_EVENT, None)
    profile = CellProfile(cell.experiment, cell.name, target, {}, [recording], places=totals)
    write_profile(folder, profile)
    (folder / file).write_text("".join(f"{name}_[k] {n}\n" for name, n in stacks.items()))
