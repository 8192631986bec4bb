"""How often `bytelab measure` is wrong about identical commands, and finds a planted 30%.

Each try makes the calls that the command makes, with its defaults, and leaves out only the report.
"""

import argparse
import contextlib
import io
import shlex
import sys
import tempfile
from collections import Counter
from pathlib import Path

from bytelab.measure.cells import Settings
from bytelab.measure.comparison import run_comparison
from bytelab_analysis.summary import Summary

BASE_BYTES = 10_000_000


def verdict(commands: list[str], out: Path) -> str:
    with contextlib.redirect_stderr(io.StringIO()):
        run = run_comparison(commands, Settings(), out=out)
    [comparison] = [c for c in Summary(run).comparisons if c.kind == "baseline"]
    ratio = f"{comparison.ratio.median:.2f}x"
    print(f"{out.name}: {ratio} {comparison.verdict}, {run.plan.rounds} rounds", file=sys.stderr)
    return comparison.verdict


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--tries", type=int, default=20)
    tries = parser.parse_args().tries
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)

        def hashing(size: int) -> str:
            """Start-up is the same for both, so the times differ by a little under 30%."""
            (folder / str(size)).write_bytes(bytes(size))
            return shlex.join(["md5sum", str(folder / str(size))])

        base, longer = hashing(BASE_BYTES), hashing(BASE_BYTES * 13 // 10)
        same = Counter(verdict([base, base], folder / f"identical-{n}") for n in range(tries))
        planted = Counter(verdict([base, longer], folder / f"planted-{n}") for n in range(tries))
    wrong, found = same["faster"] + same["slower"], planted["slower"]
    print(f"identical commands: {wrong} of {tries} called faster or slower (target: 1 in 20)")
    print(f"30% more work: {found} of {tries} called slower (target: 18 in 20)")
    return int(wrong * 20 > tries or found * 20 < tries * 18)


if __name__ == "__main__":
    sys.exit(main())
