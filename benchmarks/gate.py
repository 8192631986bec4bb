"""Does the gate catch a planted 30% slowdown, and pass ten times of ten on no change?

It works in a scratch clone of HEAD. The unchanged side differs by a comment, so that it is built
and loaded on its own like any other commit.
"""

import argparse
import json
import subprocess
import sys
import tempfile
import time
from collections import Counter
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent
TRIES = 10
VICTIM = "workloads/pipe/solo.c"
TIMED = "round_trip(ends, source, destination, sink, via);"
# Of the cells, only pipe-solo's `delivered` takes 30% longer.
PLANTED = f"""{{
    uint64_t began = now_ns();
    {TIMED}
    uint64_t until = began + (now_ns() - began) * 13 / 10;
    while (via == VIA_READ && now_ns() < until) {{}}
}}"""


def git(clone: Path, *words: str) -> str:
    identity = ["-c", "user.name=Benchmark", "-c", "user.email=benchmark@example.invalid"]
    return subprocess.check_output(["git", "-C", clone, *identity, *words], text=True).strip()


def commit(clone: Path, source: str) -> str:
    (clone / VICTIM).write_text(source)
    git(clone, "commit", "--quiet", "--all", "--allow-empty", "--no-gpg-sign", "--message", "Try")
    return git(clone, "rev-parse", "HEAD")


def gate(clone: Path, label: str, *words: str) -> tuple[int, list[str]]:
    """Its exit status, and the cells that it found slower."""
    out, began = clone.parent / label, time.monotonic()
    command = [sys.executable, "-m", "bytelab", "gate", *words, "--out", str(out)]
    done = subprocess.run(command, cwd=clone, capture_output=True, text=True)
    if not (out / "gate.json").exists():
        sys.exit(done.stderr)
    cells = json.loads((out / "gate.json").read_text())["cells"]
    slower = [cell for cell in cells if cell["outcome"] == "slower"]
    counts = ", ".join(f"{n} {word}" for word, n in Counter(c["outcome"] for c in cells).items())
    print(f"{label}: exit {done.returncode} in {time.monotonic() - began:.0f} s; {counts}")
    for cell in slower:
        ratio = cell["ratio"]
        print(f"  {cell['experiment']} {cell['cell']}: {ratio['median']:.2f}x, {ratio['n']} pairs")
    return done.returncode, [f"{cell['experiment']} {cell['cell']}" for cell in slower]


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--whole", action="store_true", help="the gate's default cells, not eight")
    parser.add_argument("--tries", type=int, default=TRIES, help="with no change")
    options = parser.parse_args()
    only = [] if options.whole else ["--only", "pipe-solo", "--only", "pipe-reader-offset"]
    with tempfile.TemporaryDirectory() as scratch:
        clone = Path(scratch, "clone")
        git(ROOT, "clone", "--quiet", ".", str(clone))
        for rules in [] if options.whole else clone.glob("workloads/*/build.mk"):
            if rules.parent.name != "pipe":
                rules.unlink()
        source = (clone / VICTIM).read_text()
        if source.count(TIMED) != 1:
            sys.exit(f"{VICTIM} has changed; tell this script where its timed call is")
        base = commit(clone, source)
        same = commit(clone, f"{source}/* no change */\n")
        slow = commit(clone, source.replace(TIMED, PLANTED))

        caught = gate(clone, "planted", base, slow, *only) == (1, ["pipe-solo delivered"])
        tries = [gate(clone, f"unchanged-{n + 1}", base, same, *only) for n in range(options.tries)]
    passed = tries.count((0, []))
    print(f"planted slowdown {'caught' if caught else 'MISSED'}; passed {passed} of {len(tries)}")
    return int(not caught or passed < len(tries))


if __name__ == "__main__":
    sys.exit(main())
