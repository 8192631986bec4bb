"""Does the gate pass commits that only move code, and fail them with 10% of work added?

Each commit has one statement more than its parent in a function that is never called, ahead of the
code that is timed. Options that this script does not know go to the gate.
"""

import argparse
import json
import os
import statistics
import subprocess
import sys
import tempfile
import time
from collections import Counter
from functools import partial
from pathlib import Path

from planted import git

SOURCES = Path(__file__).with_name("moved")
# For each language: its build, one statement, and its jobs.
LANGUAGES = {
    "c": ("cc -O2 -g -o work early.c work.c", "p[1] = {};", ["vm", "count", "span", "fib"]),
    "rs": ("rustc -O work.rs", "cells[{0}] = black_box({0});", ["span", "fib"]),
    "go": ("go build -o work work.go", "cells[{0}] = {0};", ["span", "fib"]),
}


def commit(folder: Path, language: str, statements: int, percent: int) -> str:
    _, statement, jobs = LANGUAGES[language]
    stores = " ".join(statement.format(n + 1) for n in range(statements))
    source = (SOURCES / f"work.{language}").read_text()
    source = source.replace("STORES", stores).replace("PERCENT", str(percent))
    (folder / f"work.{language}").write_text(source)
    if language == "c":
        (folder / "early.c").write_text(f"void unused(volatile int *p) {{ {stores} }}\n")
    experiment = f'name = "work"\ncommand = "./work {{job}}"\nmatrix.job = {json.dumps(jobs)}'
    (folder / "bench.toml").write_text(f"[[experiment]]\n{experiment}\n")
    git(folder, "add", "--all")
    message = f"{statements} statements, {percent}%"
    git(folder, "commit", "--quiet", "--no-gpg-sign", "--allow-empty", "--message", message)
    return git(folder, "rev-parse", "HEAD")


def gate(folder: Path, base: str, head: str, options: list[str]) -> tuple[int, bool, float]:
    """Returns the exit status, whether any cell was slower by luck alone, and the seconds."""
    out, began = Path(tempfile.mkdtemp(dir=folder.parent)), time.monotonic()
    command = [sys.executable, "-m", "bytelab", "gate", base, head, "--out", str(out), *options]
    status = subprocess.run(command, cwd=folder, capture_output=True).returncode
    seconds, cells = time.monotonic() - began, json.loads((out / "gate.json").read_text())["cells"]
    for cell in cells:
        ratios = (cell[key] for key in ("ratio", "over_layouts"))
        shown = " to ".join(f"{ratio['median']:.3f}" for ratio in ratios if ratio)
        print(f"{cell['cell']} {cell['outcome']} {shown}", end="; ")
    print(f"exit {status} in {seconds:.0f} s", flush=True)
    return status, any(cell["outcome"] == "layout" for cell in cells), seconds


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--language", choices=LANGUAGES, default="c")
    parser.add_argument("--tries", type=int, default=20, help="with more work, and without")
    options, for_the_gate = parser.parse_known_args()
    for_the_gate += ["--build", LANGUAGES[options.language][0], "--only", "bench.toml"]
    met = True
    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(scratch, "project")
        os.environ["XDG_CACHE_HOME"] = scratch
        git(Path(scratch), "init", "--quiet", folder.name)
        make = partial(commit, folder, options.language)
        for percent, right in ((100, 0), (110, 1)):
            pairs = [(make(n, 100), make(n + 1, percent)) for n in range(options.tries)]
            statuses, lucks, times = zip(
                *(gate(folder, *pair, for_the_gate) for pair in pairs), strict=True
            )
            print(
                f"{percent}% of the work: exit statuses {dict(Counter(statuses))}, "
                f"{sum(lucks)} with layout luck; median {statistics.median(times):.0f} s"
            )
            met &= 20 * statuses.count(right) >= 19 * len(statuses)
    return int(not met)


if __name__ == "__main__":
    sys.exit(main())
