"""Made-up nightly runs, in which whole runs drift together."""

import math
import random
from datetime import date, timedelta

from authoring import define
from bytelab_analysis.rundir import MANIFEST, write_json
from synthetic import synthetic_run


def nightly_runs(folder, nights=20, changed_at=12, cpu="Some CPU", factor=0.85, cells=4):
    """From night `changed_at` on, the kernel is newer and the cell n=1 runs at `factor`."""
    folder.mkdir(parents=True, exist_ok=True)
    definitions = define(folder, f"matrix.n = {list(range(cells))}", command="true {n}")
    rng, paths = random.Random(cpu), []
    for night in range(nights):
        pace, after = math.exp(rng.gauss(0, 0.05)), night >= changed_at
        speeds = [(n + 1) * pace * rng.lognormvariate(0, 0.01) for n in range(cells)]
        speeds[1] *= factor if after else 1
        path = folder / f"night-{night}"
        run = synthetic_run(path, definitions, lambda c, _, s=speeds: s[c.params["n"]], rounds=3)
        machine = {"cpu": {"model": cpu}, "kernel": {"release": "6.13" if after else "6.12"}}
        started = f"{date(2026, 1, 1) + timedelta(night)}T02:00:00Z"
        write_json(path / MANIFEST, run.manifest | {"machine": machine, "started": started})
        paths.append(path)
    return paths
