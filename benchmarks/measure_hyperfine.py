"""Whether `bytelab measure` and hyperfine give the same median for three real commands.

The two tools alternate in short batches, so that drift hits both. Each gets the same interval: the
lab's, over all of its runs.
"""

import argparse
import json
import random
import subprocess
import sys
import tempfile
from pathlib import Path

from bytelab_analysis.rundir import load_run
from bytelab_analysis.stats import Estimate, median_interval

COMMANDS = ["gzip -c words", "sort --parallel=1 words", "sha256sum words words words words"]


def by_hyperfine(hyperfine: str, runs: int, folder: Path) -> list[list[float]]:
    options = ["-N", "--warmup=1", f"--runs={runs}", "--export-json=times.json"]
    subprocess.run([hyperfine, *options, *COMMANDS], cwd=folder, capture_output=True, check=True)
    return [r["times"] for r in json.loads((folder / "times.json").read_text())["results"]]


def by_measure(runs: int, out: Path) -> list[list[float]]:
    words = [sys.executable, "-m", "bytelab", "measure", f"--runs={runs}", f"--out={out}"]
    subprocess.run([*words, *COMMANDS], cwd=out.parent, capture_output=True, check=True)
    samples = [sample for sample in load_run(out).samples if not sample.control]
    return [[s.ns / 1e9 for s in samples if s.cell == command] for command in COMMANDS]


def shown(time: Estimate) -> str:
    return (
        f"{time.median * 1e3:.2f} ms ({(time.low or 0) * 1e3:.2f} to {(time.high or 0) * 1e3:.2f})"
    )


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--hyperfine", default="hyperfine", help="a 1.x release")
    parser.add_argument("--batches", type=int, default=4)
    parser.add_argument("--runs", type=int, default=10, help="in a batch")
    given = parser.parse_args()
    with tempfile.TemporaryDirectory() as name:
        folder, rng = Path(name), random.Random(0)
        (folder / "words").write_text("".join(f"{rng.random()}\n" for _ in range(100_000)))
        batches = [
            (
                by_hyperfine(given.hyperfine, given.runs, folder),
                by_measure(given.runs, folder / str(n)),
            )
            for n in range(given.batches)
        ]
    apart = 0
    for at, command in enumerate(COMMANDS):
        theirs, ours = (
            median_interval([t for b in batches for t in b[side][at]]) for side in (0, 1)
        )
        overlap = (ours.low or 0) <= (theirs.high or 0) and (theirs.low or 0) <= (ours.high or 0)
        apart += not overlap
        agreement = "agree" if overlap else "DISAGREE"
        print(f"{command}: measure {shown(ours)}, hyperfine {shown(theirs)}: {agreement}")
    return int(bool(apart))


if __name__ == "__main__":
    sys.exit(main())
