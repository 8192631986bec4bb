"""How often `bytelab measure --margin 1` finds a little more work in a 15 ms command, and how soon.

Each try is the whole command, start-up and report included. Identical commands are tried too.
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
from pathlib import Path

TARGET_S = 0.015
# A chain of multiplications, so that the time is in proportion to the argument.
SOURCE = """
#include <stdlib.h>
int main(int argc, char **argv) {
    unsigned long x = argc;
    for (long i = atol(argv[1]); i > 0; i--) {
        x = x * 6364136223846793005UL + 1;
        __asm__ volatile("" : "+r"(x));
    }
}
"""


def build(folder: Path) -> tuple[Path, int]:
    """The program, and the argument with which it takes TARGET_S."""
    program, steps = folder / "work", 100_000_000
    compiler = os.environ.get("CC", "cc")
    subprocess.run([compiler, "-O2", "-xc", "-o", program, "-"], input=SOURCE.encode(), check=True)
    seconds = []
    for _ in range(3):
        began = time.monotonic()
        subprocess.run([program, str(steps)], check=True)
        seconds.append(time.monotonic() - began)
    return program, round(steps * TARGET_S / min(seconds))


def one_try(commands: list[str], options: list[str], out: Path) -> tuple[str, float]:
    words = ["measure", "--json", f"--out={out}", *options, *commands]
    began = time.monotonic()
    done = subprocess.run(
        [sys.executable, "-m", "bytelab", *words], capture_output=True, check=True
    )
    seconds = time.monotonic() - began
    [found] = [c for c in json.loads(done.stdout)["comparisons"] if c["kind"] == "baseline"]
    runs = len((out / "samples.jsonl").read_bytes().splitlines())
    print(f"{out.name}: {found['ratio']:.3f}x {found['verdict']}, {runs} runs, {seconds:.1f} s")
    return found["verdict"], seconds


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--tries", type=int, default=20)
    parser.add_argument("--more", type=float, default=3, help="the planted work, in percent")
    parser.add_argument("--margin", default="1")
    parser.add_argument("options", nargs="*", help="further options for measure, after --")
    given = parser.parse_args()
    tries, options = given.tries, [f"--margin={given.margin}", *given.options]
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        program, steps = build(folder)
        base, longer = f"{program} {steps}", f"{program} {round(steps * (1 + given.more / 100))}"
        planted = [one_try([base, longer], options, folder / f"planted-{n}") for n in range(tries)]
        same = [one_try([base, base], options, folder / f"identical-{n}") for n in range(tries)]
    verdicts = Counter(verdict for verdict, _ in same)
    wrong, found = verdicts["faster"] + verdicts["slower"], [v for v, _ in planted].count("slower")
    median_s = statistics.median(seconds for _, seconds in planted)
    print(f"{given.more:g}% more work: {found} of {tries} called slower (target: 18 in 20)")
    print(f"time to that verdict: a median of {median_s:.1f} s (target: 10 s)")
    print(f"identical commands: {wrong} of {tries} called faster or slower (target: 1 in 20)")
    return int(wrong * 20 > tries or found * 20 < tries * 18 or median_s > 10)


if __name__ == "__main__":
    sys.exit(main())
