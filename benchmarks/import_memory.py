"""Peak memory of `bytelab import` on a large `perf script`, which is made up and piped in.

Usage: import_memory.py [MIB [DISTINCT_STACKS]]; by default 1024 MiB with 20,000 different stacks.
"""

import functools
import itertools
import random
import resource
import subprocess
import sys
import tempfile
import time


@functools.lru_cache(maxsize=50_000)
def sample(number: int) -> bytes:
    chance = random.Random(number)
    frames = (
        f"\t{(n << 12) + offset:16x} module::function_{n}+{offset:#x} (/lib/app.so)\n"
        for n, offset in ((chance.randrange(20_000), chance.randrange(4)) for _ in range(24))
    )
    return f"app 1 [000] 1.000000: 250000 cpu-clock: \n{''.join(frames)}\n".encode()


def main(mib: int = 1024, distinct: int = 20_000) -> None:
    began, left = time.monotonic(), mib << 20
    with tempfile.TemporaryDirectory() as folder:
        command = [
            sys.executable,
            "-m",
            "bytelab",
            "import",
            "/dev/stdin",
            "--out",
            f"{folder}/run",
        ]
        with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=sys.stderr) as lab:
            assert lab.stdin
            for number in itertools.count():
                if (left := left - lab.stdin.write(sample(number % distinct))) <= 0:
                    break
    if lab.returncode:
        sys.exit(lab.returncode)
    peak = resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss >> 10
    print(f"{mib} MiB imported in {time.monotonic() - began:.0f} s, with a peak of {peak} MiB")


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
