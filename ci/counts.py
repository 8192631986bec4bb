"""Usage: counts.py [EXPERIMENT]... --out DIR. What `nix build .#counts` makes: a counted run of
`stock` against `quiet`, and its report, which are the same byte for byte each time.
"""

import subprocess
import sys
import tempfile
from contextlib import closing
from dataclasses import replace
from pathlib import Path
from shutil import copytree

import click

from bytelab_analysis.model import Manifest
from bytelab_analysis.report import render_report
from bytelab_analysis.rundir import SampleLog, create_run, load_run

EXPERIMENTS = ("pipe-ladder", "kernel-entry", "kernel-wakeup", "gup-pin")
EPOCH = "1970-01-01T00:00:00Z"


def without_host(counted: Path, out: Path) -> None:
    """Copies a run, less when and where it was counted, and how long that took."""
    run = load_run(counted)
    targets = run.manifest["targets"]
    manifest = Manifest(
        format=run.manifest["format"],
        bytelab=run.manifest["bytelab"],
        started=EPOCH,
        finished=EPOCH,
        seed=run.manifest["seed"],
        source=run.manifest["source"],
        machine=targets[run.plan.targets[0]],
        build=run.manifest["build"],
        programs=run.manifest["programs"],
        targets=targets,
    )
    create_run(out, manifest, run.plan)
    with closing(SampleLog(out)) as log:
        log.append([replace(sample, cost_ns=0) for sample in run.samples])
    for folder in ("kernels", "profiles"):
        copytree(counted / folder, out / folder)


@click.command()
@click.argument("experiments", nargs=-1)
@click.option("--kernel", "kernels", multiple=True, default=("stock", "quiet"))
@click.option("--out", required=True, type=click.Path(file_okay=False, path_type=Path))
def main(experiments: tuple[str, ...], kernels: tuple[str, ...], out: Path) -> None:
    options = [*(f"--kernel={name}" for name in kernels), "--accel=count", "--seed=1"]
    with tempfile.TemporaryDirectory() as folder:
        counted = Path(folder, "counts")
        words = ["run", *(experiments or EXPERIMENTS), *options, f"--out={counted}"]
        if status := subprocess.run([sys.executable, "-m", "bytelab", *words]).returncode:
            sys.exit(status)
        without_host(counted, out / "counts")
    render_report([load_run(out / "counts")], out / "report")
    print(out / "report/index.html")


if __name__ == "__main__":
    main()
