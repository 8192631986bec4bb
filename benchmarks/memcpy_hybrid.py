"""The vector hybrid's worst ratio to the best implementation, over sizes up to 32 KiB.

Run it with .venv/bin/python on a quiet machine. Exits 1 if the hybrid is anywhere over 2x slower.
"""

import random
import statistics
import sys
from collections import defaultdict

from bytelab.execute.verdicts import NoResult
from bytelab.session import open_session
from bytelab_analysis.model import Cell, Trial

COPIES = [
    "hybrid",
    "hybrid-gpr",
    "libc",
    "rep-movsb",
    "rep-movsq",
    "serenity-current",
    "serenity-align",
    "serenity-shift",
    "sse2",
    "avx2",
    "avx512",
]
GRID = (
    "--size 8,15,16,32,33,64,65,128,200,256,512,513,1K,2K,2113,4K,8K,16K,24K,32K "
    "--src 0,3,4000 --distance 0,1,16,32,33,64,256,2048,2049,4064,4095"
)
ROUNDS = 7
LIMIT = 2


def measure() -> dict[str, dict[str, float]]:
    """The median nanoseconds of each implementation, by point."""
    times: dict[str, dict[str, list[float]]] = defaultdict(lambda: defaultdict(list))
    with open_session() as session:
        for number in range(ROUNDS):
            for copy in random.Random(number).sample(COPIES, len(COPIES)):
                words = f"memcpy-sweep --copy {copy} {GRID} --time 200 --seed {number}".split()
                cell = Cell("hybrid", copy, {}, [words])
                for sample in session.executor.run(cell, Trial(cell.id, cell.id, number)):
                    if sample.status == "ok":
                        times[sample.cell][copy].append(sample.ns / sample.ops)
                    elif sample.status != "skipped":
                        raise NoResult(sample.status, sample.reason)
    return {
        point: {copy: statistics.median(ns) for copy, ns in row.items()}
        for point, row in times.items()
    }


def main() -> int:
    table = measure()
    if not table:
        sys.exit("memcpy-sweep did not run; build it with `make workloads`")
    ratios = {point: row["hybrid"] / min(row.values()) for point, row in table.items()}
    for point in sorted(ratios, key=ratios.__getitem__, reverse=True)[:8]:
        row = table[point]
        best = min(row, key=row.__getitem__)
        print(f"{ratios[point]:.2f}x {point}: {row['hybrid']:.1f} ns, {best} {row[best]:.1f} ns")
    worst, middle = max(ratios.values()), statistics.median(ratios.values())
    print(f"{len(table)} points: worst {worst:.2f}x, median {middle:.2f}x")
    return int(worst > LIMIT)


if __name__ == "__main__":
    sys.exit(main())
