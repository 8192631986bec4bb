"""Measures what each step of FizzBuzz's path costs here, and models more CPUs from that.

Run it with .venv/bin/python on a quiet machine with two CPUs or more. The steps take turns, round
by round. The model knows nothing of memory bandwidth, or of the distance between cores.
"""

import argparse
import fcntl
import json
import os
import statistics
import subprocess
import sys
import time
from collections import defaultdict
from collections.abc import Mapping
from itertools import pairwise

from bytelab.host.placement import Placer
from bytelab.install import lab
from bytelab_analysis.stats import ratio_interval

MIB = 1 << 20
PASSES = 1000
STREAM = "--start 10000000000 --time 30"
READER = "pipe-read --via splice --buffer 2M"
CONSTANT = "pipe-write --via vmsplice --huge --buffer 1M --pipe-size 1M --time 30"
COMMANDS = {
    # A write to /dev/null costs nothing, so the stores are left. The ring is that of two threads.
    "fill": f"taskset -c OWN fizzbuzz --mode write --blocks 10 --slots 6 --loop store "
    f"--prefetch 0 {STREAM} >/dev/null",
    "one process": "taskset -c READERS pipe-solo --via splice --buffer 1M --time 30",
    "two processes": f"taskset -c READERS {CONSTANT} | taskset -c READERS {READER} --untimed",
    "fizzbuzz": f"taskset -c OWN,READERS fizzbuzz --mode reuse --threads 2 {STREAM} "
    f"| taskset -c READERS {READER} --untimed",
}


def us_a_mib(command: str) -> float:
    env = os.environ | {"PATH": lab.search_path()}
    done = subprocess.run(command, shell=True, env=env, check=True, capture_output=True)
    [record] = [each for each in map(json.loads, done.stderr.splitlines()) if "ns" in each]
    return float(record["ns"] / 1000 / (record["bytes"] / MIB))


def kernel_steps() -> dict[str, float]:
    """The median microseconds of each call that moves 1 MiB of huge pages along."""
    sys.path.insert(0, str(lab.bin_dir()))
    from workload_pipes import Buffer

    text, stage, shared = Buffer(MIB, huge=True), os.pipe(), os.pipe()
    text.view[:] = bytes(MIB)
    null = os.open(os.devnull, os.O_WRONLY)
    for _, end in (stage, shared):
        fcntl.fcntl(end, fcntl.F_SETPIPE_SZ, MIB)
    passes = []
    for _ in range(PASSES):
        began = time.perf_counter_ns()
        text.vmsplice(stage[1], 0, MIB)
        staged = time.perf_counter_ns()
        os.splice(stage[0], shared[1], MIB)
        moved = time.perf_counter_ns()
        os.splice(shared[0], null, MIB)
        passes.append([b - a for a, b in pairwise((began, staged, moved, time.perf_counter_ns()))])
    for fd in (*stage, *shared, null):
        os.close(fd)
    medians = (statistics.median(step) / 1000 for step in zip(*passes, strict=True))
    return dict(zip(("vmsplice", "move", "reader"), medians, strict=True))


def modelled(us: Mapping[str, float], cpus: int) -> float:
    """Microseconds a MiB with so many CPUs, the reader's included, and the better sender's CPU."""
    ours, under_the_lock = us["fill"] + us["vmsplice"] + us["move"], us["move"] + us["reader"]
    apart = max(ours / (cpus - 1), under_the_lock)
    sharing = max((ours + us["reader"] + us["switches"]) / cpus, under_the_lock + us["switches"])
    return min(apart, sharing)


def spell(microseconds: list[float]) -> str:
    cost = ratio_interval(microseconds)
    speed = 1e6 / 1024 / cost.median
    return f"{cost.median:5.1f} us a MiB ({cost.low:.1f} to {cost.high:.1f}), {speed:.0f} GiB/s"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rounds", type=int, choices=range(6, 1000), default=41, metavar="N")
    options = parser.parse_args()
    own, readers = map(str, Placer.for_this_process().pool[:2])
    found: dict[str, list[float]] = defaultdict(list)
    for _ in range(options.rounds):
        us = kernel_steps()
        for name, command in COMMANDS.items():
            us[name] = us_a_mib(command.replace("OWN", own).replace("READERS", readers))
        us["switches"] = max(us.pop("two processes") - us.pop("one process"), 0.01)
        us |= {f"model, {cpus} CPUs": modelled(us, cpus) for cpus in (2, 3, 4, 8)}
        for name, value in us.items():
            found[name].append(value)
    for name, values in found.items():
        print(f"{name:15} {spell(values)}")


if __name__ == "__main__":
    main()
