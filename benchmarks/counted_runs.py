"""How long counting takes, and whether two runs agree when one is on a loaded host.

By default it counts one cell. --all counts the ladder's blocking rungs, the file reads and gup-pin.
It empties the cache of counts.
"""

import os
import shutil
import subprocess
import sys
import tempfile
import time
from contextlib import ExitStack
from pathlib import Path

import click

from bytelab.install.lab import cache_dir
from bytelab_analysis.results.metrics import METRICS
from bytelab_analysis.rundir import load_run
from bytelab_analysis.summary import Summary

ONE_CELL = ["pipe-ladder", "--where", "name=write-read"]
READS = ("languages", "startup", "phases", "offsets", "settings", "sources", "chunks", "syscall")
WHOLE_SET = ["pipe-ladder", "gup-pin", *(f"fsread-{name}" for name in READS)]
ALLOWED = 0.001
# Each waking preempts one of QEMU's threads, which a steady spinner seldom does.
RESTLESS = "import random, time\nwhile True: time.sleep(random.random() / 1e4); sum(range(3000))"


def count(words: list[str], out: Path) -> dict[tuple[str, ...], float]:
    """The median of each count of each cell."""
    began = time.monotonic()
    command = [sys.executable, "-m", "bytelab", "run", *words, "--accel=count", f"--out={out}"]
    shutil.rmtree(cache_dir() / "counts", ignore_errors=True)
    subprocess.run(command, check=True, stdout=subprocess.DEVNULL)
    results = Summary(load_run(out)).results
    print(f"{out.name}: {len(results)} results in {time.monotonic() - began:.0f} s")
    return {
        (result.target, result.experiment, result.name, metric.name): estimate.median
        for result in results
        for metric in METRICS.values()
        if metric.counted and (estimate := result.estimate(metric))
    }


@click.command(help=__doc__)
@click.option("--all", "everything", is_flag=True)
@click.option("--kernel", "kernels", multiple=True, default=("stock", "no-psi"))
@click.option("--once", is_flag=True, help="Only take the time; leave out the loaded run.")
def main(everything: bool, kernels: tuple[str, ...], once: bool) -> None:
    words = [*(WHOLE_SET if everything else ONE_CELL), *(f"--kernel={name}" for name in kernels)]
    with tempfile.TemporaryDirectory() as folder, ExitStack() as load:
        quiet = count(words, Path(folder, "quiet"))
        if once:
            return
        for _ in os.sched_getaffinity(0):
            neighbour = load.enter_context(subprocess.Popen([sys.executable, "-c", RESTLESS]))
            load.callback(neighbour.kill)
        loaded = count(words, Path(folder, "loaded"))
    gaps = {key: abs(loaded[key] - value) / (value or 1) for key, value in quiet.items()}
    worst = max(gaps, key=gaps.__getitem__)
    print(f"of {len(gaps)} counts, the largest difference is {gaps[worst]:.4%}: {' '.join(worst)}")
    sys.exit(gaps[worst] > ALLOWED)


if __name__ == "__main__":
    main()
