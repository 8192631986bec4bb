"""Runs `bytelab cliffs` five times: how long it takes, and how often each cliff is reported.

Run it with .venv/bin/python on a quiet machine. Exits 1 if a run takes over 20 s, or if a cliff of
2x or more is not the same every time.
"""

import subprocess
import sys
import time
from collections import defaultdict

import msgspec

from bytelab_analysis.cliffs.model import CliffMap

RUNS = 5
LIMIT_S = 20
MAJOR = 2


def main() -> int:
    seconds = []
    seen: dict[str, list[float]] = defaultdict(list)
    for _ in range(RUNS):
        began = time.monotonic()
        output = subprocess.check_output([sys.executable, "-m", "bytelab", "cliffs", "--json"])
        seconds.append(time.monotonic() - began)
        for cliff in msgspec.json.decode(output, type=CliffMap).cliffs:
            seen[f"{cliff.operation}: {cliff.where}"].append(cliff.slowdown)
    for where, slowdowns in seen.items():
        print(
            f"{len(slowdowns)} of {RUNS}: {where}: {min(slowdowns):.1f}x to {max(slowdowns):.1f}x"
        )
    print(f"wall time: {min(seconds):.1f} s to {max(seconds):.1f} s")
    unsteady = any(len(found) < RUNS and max(found) >= MAJOR for found in seen.values())
    return int(unsteady or max(seconds) > LIMIT_S)


if __name__ == "__main__":
    sys.exit(main())
