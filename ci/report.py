"""Usage: report.py RESULTS --out DIR. What `make report` and `nix build .#report` render.

A run is left out when newer runs of the same kind of machine have finished all that it measured.
"""

import subprocess
import sys
from pathlib import Path

from bytelab_analysis.errors import InputError
from bytelab_analysis.rundir import MANIFEST, Run, load_run


def measured(run: Run) -> set[tuple[str, ...]]:
    machine = run.manifest.get("machine") or {}
    kind = str(machine.get("cpu", {}).get("model")), str(machine.get("kernel", {}).get("release"))
    return {(*kind, sample.target, sample.accel, sample.experiment) for sample in run.samples}


def current(results: Path) -> list[Run]:
    """The newest first."""
    runs = [load_run(manifest.parent) for manifest in results.glob(f"*/{MANIFEST}")]
    runs.sort(key=lambda run: (str(run.manifest.get("started", "")), run.name), reverse=True)
    shown: list[Run] = []
    covered: set[tuple[str, ...]] = set()
    for run in runs:
        if run.samples and measured(run) <= covered:
            print(f"leaving out {run.name}: newer runs cover it", file=sys.stderr)
            continue
        shown.append(run)
        if not run.partial:
            covered |= measured(run)
    return shown


def main() -> int:
    results, *options = sys.argv[1:]
    try:
        runs = [run.path for run in current(Path(results))]
        if not runs:
            raise InputError("results/ holds no run; bench-all makes one")
    except InputError as error:
        print(f"error: {error}", file=sys.stderr)
        return 2
    return subprocess.run([sys.executable, "-m", "bytelab", "report", *runs, *options]).returncode


if __name__ == "__main__":
    sys.exit(main())
