"""The vector hybrid's worst ratio to the best of libc, rep movsb and the peers that are given.

Run it with .venv/bin/python on a quiet machine. A peer is a shared library that exports `memcpy`,
such as AOCL-LibMem, or folly's built with FOLLY_MEMCPY_IS_MEMCPY. Exits 1 if the hybrid is anywhere
over 1.5x slower.
"""

import argparse
import ctypes
import statistics
import sys
from collections import defaultdict
from pathlib import Path

from bytelab.execute.processes.failures import NoResult
from bytelab.execute.turns.batches import run_side_by_side
from bytelab.run.session import Session, open_session
from bytelab_analysis.model import Cell, Params, Sample, Trial, cell_name, digest
from bytelab_analysis.stats import Estimate, ratio_interval

DISTANCES = "--src 0,3,4000 --distance 0,1,16,32,33,64,256,2048,2049,4064,4095"
# Each sweep's options, and the milliseconds of one turn at all its points.
SWEEPS = [
    *((f"--size {sizes} {DISTANCES}", 8) for sizes in ("8,15,16,32,33", "64,65,128,200,256")),
    *((f"--size {sizes} {DISTANCES}", 8) for sizes in ("512,513,1K,2K,2113", "4K,8K,16K,24K,32K")),
    ("--size 64K,256K,2M --distance 0,1,2049", 6),
    ("--size 16M,64M --distance 0,2049", 1),
]
LIMIT = 1.5

Rounds = dict[str, list[Sample]]  # by implementation


def peer(text: str) -> Path:
    """A library without a memcpy of its own would be timed as libc under another name."""
    path = Path(text).resolve()
    try:
        ours, libcs = (ctypes.CDLL(name).memcpy for name in (str(path), "libc.so.6"))
    except (OSError, AttributeError) as error:
        raise argparse.ArgumentTypeError(str(error)) from None
    if ctypes.cast(ours, ctypes.c_void_p).value == ctypes.cast(libcs, ctypes.c_void_p).value:
        raise argparse.ArgumentTypeError(f"{path} exports no memcpy of its own")
    return path


def cells(sweep: str, turn_ms: float, peers: list[Path], forced: str) -> list[Cell]:
    rivals = [(copy, copy, "") for copy in ("hybrid", "libc", "rep-movsb")]
    rivals += [(path.name, "libc", str(path)) for path in peers]
    return [
        Cell(
            sweep,
            name,
            {},
            [
                f"memcpy-sweep --copy {copy} {sweep} --seed @{{seed}}".split()
                + forced.split() * (copy == "hybrid")
            ],
            check=[["memcpy-check", "--copy", copy]],
            env={"LD_PRELOAD": library},
            turn_ms=turn_ms,
        )
        for name, copy, library in rivals
    ]


def measure(session: Session, rivals: list[Cell], rounds: int) -> dict[str, Rounds]:
    points: dict[str, Rounds] = defaultdict(lambda: defaultdict(list))
    for number in range(rounds):
        by_trial = {digest(cell.id, number): cell for cell in rivals}
        entries = [(session.executor, c, Trial(id_, c.id, number)) for id_, c in by_trial.items()]
        for samples in run_side_by_side(entries):
            for sample in samples:
                if sample.status != "ok":
                    raise NoResult(sample.status, sample.reason)
                points[cell_name(sample.params)][by_trial[sample.trial].name].append(sample)
    return points


def against_the_best(rounds: Rounds) -> tuple[Estimate, str]:
    """The hybrid's time over that of the rival which beats it by most."""
    ratios = {
        name: ratio_interval(
            [a.speed / b.speed for a, b in zip(theirs, rounds["hybrid"], strict=True)]
        )
        for name, theirs in rounds.items()
        if name != "hybrid"
    }
    best = max(ratios, key=lambda name: ratios[name].median)
    return ratios[best], best


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("peers", nargs="*", type=peer, metavar="LIBRARY")
    parser.add_argument("--rounds", type=int, choices=range(6, 100), default=9, metavar="N")
    parser.add_argument("--force", default="", help="hybrid options, as --force='--rep-from 2K'")
    parser.add_argument("--cached", action="store_true", help="leave out the largest sizes")
    parser.add_argument("--size", help="only these sizes, such as 64,128")
    options = parser.parse_args()
    points: dict[str, Rounds] = {}
    with open_session() as session:
        sweeps = SWEEPS[: -1 if options.cached else None]
        for sweep, turn_ms in (
            [(f"--size {options.size} {DISTANCES}", 8)] if options.size else sweeps
        ):
            rivals = cells(sweep, turn_ms, options.peers, options.force)
            points |= measure(session, rivals, options.rounds)
    judged = {point: against_the_best(rounds) for point, rounds in points.items()}
    for point in sorted(judged, key=lambda point: -judged[point][0].median)[:12]:
        (ratio, best), own = judged[point], points[point]["hybrid"]
        ns = statistics.median(sample.ns / sample.ops for sample in own)
        print(
            f"{ratio.median:.2f}x ({ratio.low:.2f} to {ratio.high:.2f}) the time of {best} "
            f"at {point}: {ns:.1f} ns"
        )
    facts: Params = next(reversed(points.values()))["hybrid"][-1].facts
    print(f"the hybrid last chose {cell_name({k: v for k, v in facts.items() if k != 'cpus'})}")
    medians = [ratio.median for ratio, _ in judged.values()]
    middle = statistics.median(medians)
    print(f"{len(medians)} points: worst {max(medians):.2f}x, median {middle:.2f}x")
    return int(max(medians) > LIMIT)


if __name__ == "__main__":
    sys.exit(main())
