"""Does bisect find a planted 10% slowdown among 64 commits 19 times in 20, in under 2 minutes?

Each try has a history of its own, in which 8 commits do not build. The culprit and its parent do,
since otherwise nobody could be named. With no slowdown, bisect must name nobody. The times include
the builds, of about 0.1 s each.
"""

import argparse
import json
import os
import random
import statistics
import sys
import tempfile
import time
from pathlib import Path

import planted

COMMITS = 64
UNBUILDABLE = 8
LIMIT_S = 120


def attempt(scratch: Path, seed: int, percent: float, options: list[str]) -> tuple[bool, float]:
    """Whether bisect was right, and how long it took."""
    rng, folder = random.Random(seed), planted.create(scratch / f"project-{seed}")
    guilty = rng.randint(1, COMMITS)
    broken = rng.sample(
        [n for n in range(1, COMMITS) if n not in (guilty - 1, guilty)], UNBUILDABLE
    )
    commits = [
        planted.commit(folder, seed * 100 + n, percent * (n >= guilty), n in broken)
        for n in range(COMMITS + 1)
    ]
    began = time.monotonic()
    done = planted.bytelab(folder, "bisect", commits[0], commits[-1], "--json", *options)
    seconds, found = time.monotonic() - began, json.loads(done.stdout)
    right = found["culprit"] == (commits[guilty] if percent else None)
    told = f"{found['outcome']}, {'right' if right else 'WRONG'}, {len(found['steps'])} steps"
    print(f"+{percent:g}% at commit {guilty}: {told}, {seconds:.1f} s", *found["notes"], flush=True)
    return right, seconds


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--tries", type=int, default=20, help="with the slowdown")
    parser.add_argument("--flat", type=int, default=5, help="tries with none")
    parser.add_argument("--percent", type=float, default=10, help="how much more work is planted")
    options, for_bisect = parser.parse_known_args()
    with tempfile.TemporaryDirectory() as scratch:
        os.environ["XDG_CACHE_HOME"] = scratch
        seeds = range(options.tries + options.flat)
        slow = [
            attempt(Path(scratch), s, options.percent, for_bisect) for s in seeds[: options.tries]
        ]
        flat = [attempt(Path(scratch), s, 0, for_bisect) for s in seeds[options.tries :]]
    right, times = sum(ok for ok, _ in slow), [seconds for _, seconds in slow]
    silent = sum(ok for ok, _ in flat)
    print(
        f"found the commit {right} of {len(slow)} times, in a median of "
        f"{statistics.median(times):.1f} s, at most {max(times):.1f}; "
        f"with no slowdown it named nobody {silent} of {len(flat)} times"
    )
    return int(20 * right < 19 * len(slow) or max(times) > LIMIT_S or silent < len(flat))


if __name__ == "__main__":
    sys.exit(main())
