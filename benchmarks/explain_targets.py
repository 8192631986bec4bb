"""How right and how fast `bytelab explain` is. Run it on a quiet machine.

twins: the cause and the estimate, on programs that take the argument `slow` or `fixed`.
speed: the time and the memory that it takes to explain millions of small calls.
account: its wall time against the untraced one, and the bottleneck of three pipelines.
prove: the outcome of --prove for each kind that has a change.
"""

import argparse
import json
import os
import random
import shlex
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path
from typing import Any

ROOT = Path(__file__).resolve().parents[1]
LAB = [sys.executable, "-m", "bytelab"]
INTERPRETERS = {".py": sys.executable, ".js": "node", ".sh": "sh"}
DD = "dd if=/dev/zero of=/dev/null bs=64 status=none count={}"
PIPELINES = {
    "gzip": "gzip -1 < data | cat | wc -c",
    "xz": "head -c 2M data | xz -0 -T1 | wc -c",
    "md5sum": "head -c 300M /dev/zero | cat | md5sum",
}
# The last has no stdio to buffer, so its change must be reported as no help.
PROOFS = (
    ("nagle", "./waits split_request bad", "confirmed"),
    ("small-io", "./waits line_by_line bad", "confirmed"),
    ("small-pipe", "dd if=/dev/zero bs=1M count=200 status=none | cat", "confirmed"),
    ("small-pipe", "./waits tiny_pipe bad | cat", "confirmed"),
    ("page-faults", "./slurp data", "confirmed"),
    ("small-io", DD.format(50_000), "did not help"),
)

Check = tuple[bool, str]


def explain(command: str, *options: str) -> tuple[dict[str, Any], float, float]:
    """The result, the seconds that it took, and the lab's peak memory in MiB."""
    words = ["sh", "-c", command] if "|" in command else shlex.split(command)
    argv = [*LAB, "explain", "--json", "--output", os.devnull, *options, "--", *words]
    began = time.monotonic()
    progress = subprocess.DEVNULL if "--prove" in options else None
    with subprocess.Popen(
        argv, stdin=subprocess.DEVNULL, stdout=subprocess.PIPE, stderr=progress
    ) as lab:
        assert lab.stdout
        result = json.load(lab.stdout)
        _, lab.returncode, usage = os.wait4(lab.pid, 0)
    return result, time.monotonic() - began, usage.ru_maxrss / 1024


def untraced_s(command: str, runs: int = 3) -> float:
    words = ["sh", "-c", command] if "|" in command else shlex.split(command)
    seconds = []
    for _ in range(runs):
        began = time.monotonic()
        subprocess.run(words, stdout=subprocess.DEVNULL, check=True)
        seconds.append(time.monotonic() - began)
    return statistics.median(seconds)


def build(source: Path) -> str:
    """The command that runs it."""
    if source.suffix in INTERPRETERS:
        return shlex.join([INTERPRETERS[source.suffix], str(source)])
    compile_ = ["cc", "-O2", "-g", "-w", "-D_GNU_SOURCE", "-o", source.stem, str(source)]
    subprocess.run(compile_, check=True)
    return f"./{source.stem}"


def adds_up(name: str, command: str, pairs: int = 5) -> Check:
    """In turns, since the machine's speed can change by more than the 10% allowed."""
    ratios = [explain(command)[0]["wall_ns"] / 1e9 / untraced_s(command, 1) for _ in range(pairs)]
    ratio = statistics.median(ratios)
    text = f"{name}: accounts for {ratio:.2f}x the untraced time"
    return abs(ratio - 1) <= 0.1, f"{text} ({min(ratios):.2f} to {max(ratios):.2f})"


def twins(cases: list[Path]) -> Iterator[Check]:
    for source in cases:
        command = build(source)
        slow, fixed = f"{command} slow", f"{command} fixed"
        result, twin = explain(slow)[0], explain(fixed)[0]
        if not result["findings"]:
            yield False, f"{source.name}: no findings"
            continue
        first = result["findings"][0]
        lacks = first["kind"] not in [finding["kind"] for finding in twin["findings"]]
        gain_s = untraced_s(slow, 5) - untraced_s(fixed, 5)
        estimate_s = first["estimated_loss_ns"] / 1e9
        text = (
            f"{source.name}: {first['kind']}, which the twin {'lacks' if lacks else 'has too'}; "
            f"estimated {estimate_s * 1e3:.1f} ms, gained {gain_s * 1e3:.1f}"
        )
        yield lacks and gain_s / 2 <= estimate_s <= gain_s * 2, text
        yield adds_up(source.name, slow)


def speed(_: list[Path]) -> Iterator[Check]:
    command = DD.format(2_000_000)
    alone_s, start_up_s = untraced_s(command), explain("true")[1]
    took_s, peak = explain(command)[1:]
    text = (
        f"dd: {alone_s:.2f} s alone, {took_s:.2f} s explained, of which {start_up_s:.2f} s is the "
        f"lab's start-up; the rest is {(took_s - start_up_s) / alone_s:.2f}x. Peak {peak:.0f} MiB"
    )
    yield took_s <= 2 * alone_s + 2 and peak < 200, text
    yield adds_up("dd", DD.format(200_000))
    tenfold = explain(DD.format(20_000_000))[2]
    yield tenfold <= peak + 2, f"dd with ten times the calls: peak {tenfold:.0f} MiB"


def account(_: list[Path]) -> Iterator[Check]:
    for stage, command in PIPELINES.items():
        result = explain(command)[0]
        yield result["bottleneck"] == stage, f"{command}: bound by {result['bottleneck']}"
        yield adds_up(command, command)


def prove(_: list[Path]) -> Iterator[Check]:
    build(ROOT / "tests/runner/explain/waits.c")
    build(ROOT / "examples/slurp.c")
    for kind, command, expected in PROOFS:
        findings = [f for f in explain(command, "--prove")[0]["findings"] if f["kind"] == kind]
        if not findings:
            yield False, f"{command}: no {kind}"
            continue
        proof, estimate_ms = findings[0]["proof"], findings[0]["estimated_loss_ns"] / 1e6
        text = (
            f"{command}: {kind} {proof['outcome']}, {proof['detail']}; estimated "
            f"{estimate_ms:.1f} ms, gained {(proof['measured_gain_ns'] or 0) / 1e6:.1f}"
        )
        yield proof["outcome"] == expected, text


def main() -> int:
    parts = {part.__name__: part for part in (twins, speed, account, prove)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("cases", type=Path, help="a folder of C, Python, JavaScript or sh programs")
    parser.add_argument("--only", choices=parts, action="append", help="may be given again")
    args = parser.parse_args()
    cases = [p for p in sorted(args.cases.resolve().iterdir()) if p.suffix in (".c", *INTERPRETERS)]
    missed = 0
    with tempfile.TemporaryDirectory(dir="/var/tmp") as folder:  # on disk, so that a sync waits
        os.chdir(folder)
        Path("data").write_bytes(random.Random(1).randbytes(32 << 20))
        for note in explain("true")[0]["notes"]:
            print(note)
        for name in args.only or parts:
            for met, text in parts[name](cases):
                print(f"{'ok    ' if met else 'MISSED'} {text}", flush=True)
                missed += not met
    return int(missed > 0)


if __name__ == "__main__":
    sys.exit(main())
