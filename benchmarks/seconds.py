"""How soon `bytelab measure` answers: on first use, and for a little more work in a 15 ms command.

Each try is the whole command, start-up and report included. With --against, another lab takes
turns with this one. The first use installs this checkout with pip, so it needs a package index.
"""

import argparse
import json
import os
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

ROOT = Path(__file__).resolve().parents[1]
OURS = [sys.executable, "-m", "bytelab"]
PARTS = ("first-use", "sooner", "identical", "fine", "parallel")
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


class Try(NamedTuple):
    verdict: str
    ratio: float
    seconds: float


class Bench:
    def __init__(self, folder: Path) -> None:
        self.folder, self._tries = folder, 0
        self._program, self._steps = build(folder)
        # An installed copy has its bytecode, so neither lab may be made to compile on every start.
        self._env = {k: v for k, v in os.environ.items() if k != "PYTHONDONTWRITEBYTECODE"}

    def work(self, more: float = 0) -> str:
        """The command that does so many percent more than the 15 ms one."""
        return f"{self._program} {round(self._steps * (1 + more / 100))}"

    def measure(self, label: str, lab: Sequence[str], *words: str, **env: str) -> Try:
        self._tries += 1
        out = self.folder / f"run-{self._tries}"
        began = time.monotonic()
        done = subprocess.run(
            [*lab, "measure", "--json", f"--out={out}", *words],
            cwd=self.folder,
            env=self._env | env,
            capture_output=True,
            text=True,
        )
        seconds = time.monotonic() - began
        if done.returncode:
            sys.exit(done.stderr)
        [found] = [c for c in json.loads(done.stdout)["comparisons"] if c["kind"] == "baseline"]
        verdict, ratio, rounds = found["verdict"], found["ratio"], found["rounds"]
        print(f"  {label}: {ratio:.3f}x {verdict}, {rounds} rounds, {seconds:.1f} s", flush=True)
        return Try(verdict, ratio, seconds)


def tell(figure: str, target: str, met: bool) -> bool:
    print(f"{figure} (target: {target}){'' if met else ': MISSED'}", flush=True)
    return met


def count(tries: Sequence[Try], *verdicts: str) -> int:
    return sum(each.verdict in verdicts for each in tries)


def median_s(tries: Sequence[Try]) -> float:
    return statistics.median(each.seconds for each in tries)


def first_use(bench: Bench) -> bool:
    scripts = bench.folder / "venv/bin"
    subprocess.run([sys.executable, "-m", "venv", scripts.parent], check=True)
    subprocess.run([scripts / "pip", "install", "--quiet", ROOT], check=True)
    empty = {"XDG_CACHE_HOME": str(bench.folder / "cache"), "BYTELAB_BIN": "", "PYTHONPATH": ""}
    lab = [str(scripts / "bytelab")]
    seconds = bench.measure("first use", lab, bench.work(), bench.work(50), **empty).seconds
    return tell(f"first use, with an empty cache: {seconds:.1f} s", "10 s", seconds <= 10)


def sooner(bench: Bench, tries: int, against: Path | None) -> bool:
    labs = {"this lab": OURS} | ({"the other": [str(against.absolute())]} if against else {})
    found: dict[str, list[Try]] = {name: [] for name in labs}
    for name, lab in labs.items():
        bench.measure(f"{name}, warming up", lab, "--rounds=8", bench.work(), bench.work(50))
    for number in range(tries):
        for name in list(labs)[:: -1 if number % 2 else 1]:
            words = "--margin=1", bench.work(), bench.work(3)
            found[name].append(bench.measure(name, labs[name], *words))
    for name, each in found.items():
        mean_s = statistics.fmean(one.seconds for one in each)
        times = f"a median of {median_s(each):.1f} s and a mean of {mean_s:.1f} s"
        print(f"3% more work, {name}: {count(each, 'slower')} of {tries} found, in {times}")
    if not against:
        return True
    factor = median_s(found["the other"]) / median_s(found["this lab"])
    return tell(f"by the medians, this lab is {factor:.1f} times as soon", "2", factor >= 2)


def identical(bench: Bench, tries: int) -> bool:
    """A smaller budget keeps a noisy machine from spending 20 s on each of so many tries."""
    words = "--margin=1", "--budget=8", bench.work(), bench.work()
    found = [bench.measure("identical", OURS, *words) for _ in range(tries)]
    wrong = count(found, "faster", "slower")
    figure = f"identical commands: {wrong} of {tries} got a winner"
    return tell(figure, "1 in 20", wrong * 20 <= tries)


def fine(bench: Bench, tries: int) -> bool:
    words = "--margin=0.3", bench.work(), bench.work(1)
    found = [bench.measure("1% more", OURS, *words) for _ in range(tries)]
    right, seconds = count(found, "slower"), median_s(found)
    figure = f"1% more work at a margin of 0.3%: {right} of {tries}, in a median of {seconds:.1f} s"
    return tell(figure, "8 in 10, 10 s; goal 5 s", right * 10 >= tries * 8 and seconds <= 10)


def parallel(bench: Bench) -> bool:
    work = bench.work(200)
    ratio = bench.measure("two workers", OURS, f"{work}; {work}", f"{work} & {work}; wait").ratio
    return tell(f"two workers against one: {ratio:.2f}x", "over 1.5x", ratio > 1.5)


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--against", type=Path, metavar="BYTELAB", help="another lab's command")
    parser.add_argument("--tries", type=int, default=10, help="identical commands get twice that")
    parser.add_argument("--only", choices=PARTS, action="append")
    given = parser.parse_args()
    with tempfile.TemporaryDirectory() as name:
        bench = Bench(Path(name))
        parts = {
            "first-use": lambda: first_use(bench),
            "sooner": lambda: sooner(bench, given.tries, given.against),
            "identical": lambda: identical(bench, 2 * given.tries),
            "fine": lambda: fine(bench, given.tries),
            "parallel": lambda: parallel(bench),
        }
        met = [parts[part]() for part in given.only or PARTS]
    return int(not all(met))


if __name__ == "__main__":
    sys.exit(main())
