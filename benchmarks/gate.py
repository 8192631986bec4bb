"""Does the gate fail on a planted 10% slowdown, and pass on no change, 19 times in 20 each?

It works in a scratch repository that is not the lab's, and builds both sides afresh for every try.
A gate that ends undecided counts as wrong. The times include the builds. With --busy, that
many busy loops run beside it, and an unchanged program need only exit 0.
"""

import argparse
import contextlib
import json
import os
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import planted


def attempt(
    folder: Path, number: int, percent: float, options: list[str], busy: int
) -> tuple[bool, float]:
    """Whether the gate was right, and how long it took."""
    base, head = planted.commit(folder, 2 * number), planted.commit(folder, 2 * number + 1, percent)
    out, began = folder.parent / f"run-{number}", time.monotonic()
    status = planted.bytelab(folder, "gate", base, head, "--out", str(out), *options).returncode
    seconds = time.monotonic() - began
    (cell,) = json.loads((out / "gate.json").read_text())["cells"]
    ratio = f"{cell['ratio']['median']:.3f}x over {cell['ratio']['n']} pairs"
    print(f"+{percent:g}%: exit {status}, {cell['outcome']}, {ratio}, {seconds:.1f} s", flush=True)
    passed = not status and bool(busy or cell["outcome"] in ("passed", "cleared"))
    return status == 1 if percent else passed, seconds


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--tries", type=int, default=20, help="with the slowdown, and without")
    parser.add_argument("--percent", type=float, default=10, help="how much more work is planted")
    parser.add_argument("--busy", type=int, default=0, help="how many busy loops run beside it")
    options, for_the_gate = parser.parse_known_args()
    met = True
    with tempfile.TemporaryDirectory() as scratch, contextlib.ExitStack() as loops:
        for _ in range(options.busy):
            loop = loops.enter_context(subprocess.Popen(["sh", "-c", "while :; do :; done"]))
            loops.callback(loop.kill)
        os.environ["XDG_CACHE_HOME"] = scratch
        folder = planted.create(Path(scratch, "project"))
        for first, percent in ((0, options.percent), (options.tries, 0)):
            if options.busy and percent:
                continue
            numbers = range(first, first + options.tries)
            tries = [
                attempt(folder, number, percent, for_the_gate, options.busy) for number in numbers
            ]
            right, times = sum(ok for ok, _ in tries), [seconds for _, seconds in tries]
            print(
                f"{'failed it' if percent else 'passed no change'} {right} of {len(tries)}"
                f" times; median {statistics.median(times):.1f} s, at most {max(times):.1f}"
            )
            met &= 20 * right >= 19 * len(tries)
    return int(not met)


if __name__ == "__main__":
    sys.exit(main())
