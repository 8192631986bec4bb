"""Races each transport against its peer, with the same settings, in one interleaved run.

Peers are given as paths to programs built elsewhere. Round trips and reads are compared by the
rates that each program reports, and copies by the wall time of whole processes.
"""

import json
import os
import random
import re
import shlex
import socket
import time
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from subprocess import PIPE

import click

from bytelab.execute.workspace import Workspace, open_workspace
from bytelab.host.placement import Placer
from bytelab.install import lab
from bytelab.terminal.console import print_table
from bytelab_analysis.stats import Rule
from bytelab_analysis.wording.ratios import spell_ratio

GOAL = 0.95
FILE_SIZE = "64M"
TIMED_MS = 100
IPC_BENCH_PORT = 6969  # fixed in its source

Rate = Callable[[], float]  # runs a program once; more is better


@dataclass(frozen=True)
class Race:
    name: str
    peer: str
    ours: Rate
    theirs: Rate


@dataclass(frozen=True)
class Bench:
    space: Workspace
    cpus: list[int]

    def shell(self, script: str, ours: bool = False) -> str:
        """In a session of its own, because ipc-bench signals its whole process group."""
        with self.space.popen(
            ["bash", "-ec", script],
            cwd=self.space.path,
            env=os.environ | {"LC_ALL": "C", "PATH": lab.search_path()},
            stdout=PIPE,
            stderr=PIPE,
            text=True,
        ) as child:
            stdout, stderr = child.communicate(timeout=60)
        if child.returncode:
            raise click.ClickException(f"`{script}` failed: {stderr}")
        return str(stderr if ours else stdout)

    def on(self, *places: int) -> str:
        return f"taskset -c {','.join(str(self.cpus[place]) for place in places)}"

    def own_rate(self, script: str, key: str) -> float:
        record = json.loads(self.shell(script, ours=True).splitlines()[-1])
        return float(record[key] / record["ns"] * 1e9)

    def printed_rate(self, script: str, pattern: str) -> float:
        if not (match := re.search(pattern, self.shell(script))):
            raise click.ClickException(f"`{script}` printed no rate")
        return float(match[1])

    def copies_a_second(self, script: str) -> float:
        began = time.monotonic()
        self.shell(f"exec {self.on(0)} {script}", ours=True)
        elapsed = time.monotonic() - began
        (self.space.path / "copy").unlink()
        return 1 / elapsed

    def round_trips(self, near: str, far: str, options: str) -> Rate:
        script = f"{far} transport-peer | {near} transport-roundtrip {options} --time {TIMED_MS}"
        return partial(self.own_rate, script, "ops")


def perf_races(bench: Bench, perf: str) -> Iterator[Race]:
    """perf cannot pin its two ends apart, so both sides get one CPU, or the same two."""
    for where, pin, loops in (("one CPU", bench.on(0), 15000), ("two CPUs", bench.on(0, 1), 6000)):
        script = f"{pin} {perf} bench sched pipe --loop {loops}"
        theirs = partial(bench.printed_rate, script, r"(\d+) ops/sec")
        ours = bench.round_trips(pin, pin, "--via pipe --size 4")
        yield Race(f"pipe, 4 B, {where}", "perf bench sched pipe", ours, theirs)


def ipc_bench_races(bench: Bench, folder: str) -> Iterator[Race]:
    def rate(script: str, via: str) -> float:
        if via == "tcp":  # its client must not reach another program's server
            with socket.socket() as probe:
                probe.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
                probe.bind(("127.0.0.1", IPC_BENCH_PORT))
        return bench.printed_rate(f"trap '' USR1 USR2; {script}", r"Message rate:\s+(\d+)")

    (bench.space.path / "shm").touch()  # the key of its shared memory comes from this file
    near, far, both = bench.on(0), bench.on(1), bench.on(0, 1)
    for size in (64, 4096):
        theirs = partial(rate, f"{both} {folder}/pipe/pipe -s {size} -c 4000", "pipe")
        ours = bench.round_trips(both, both, f"--via pipe --size {size}")
        yield Race(f"pipe, {size} B, sleep", "ipc-bench pipe", ours, theirs)
        for via, name, wait, count in (
            ("unix", "domain", "sleep", 5000),
            ("unix", "domain", "spin", 15000),
            ("tcp", "tcp", "sleep", 3000),
            ("tcp", "tcp", "spin", 8000),
            ("shm", "shm", "spin", 300000 if size == 64 else 60000),
        ):
            words = f"-s {size} -c {count}" + " --busy" * (wait == "spin" and via != "shm")
            program = f"{folder}/{name}/{name}"
            ends = [f"{far} {program}-client {words}", f"{near} {program}-server {words}"]
            # Its other clients wait for their server, but that of TCP connects at once.
            script = " & sleep 0.05; ".join(ends[::-1] if via == "tcp" else ends)
            ours = bench.round_trips(near, far, f"--via {via} --size {size} --wait {wait}")
            theirs = partial(rate, f"{script}; wait", via)
            yield Race(f"{via}, {size} B, {wait}", f"ipc-bench {name}", ours, theirs)


def fio_races(bench: Bench, fio: str) -> Iterator[Race]:
    """fio does not copy, so both sides only read."""

    def rate(options: str) -> float:
        job = f"--name=read --rw=read --bs=128k --time_based --runtime={TIMED_MS}ms --thread"
        text = bench.shell(f"{bench.on(0)} {fio} --output-format=json {job} {options}")
        return float(json.loads(text)["jobs"][0]["read"]["bw_bytes"])

    uring = "--ioengine=io_uring --fixedbufs --registerfiles"
    for via, engine, depth, direct in (
        ("io-uring", uring, 8, False),
        ("io-uring", uring, 1, True),
        ("io-uring", uring, 32, True),
        ("read-write", "--ioengine=psync", 1, True),
    ):
        cache = "cold" if direct else "cached"
        theirs = f"--filename={cache} {engine} --iodepth={depth} --direct={direct:d} --invalidate=0"
        ours = (
            f"{bench.on(0)} transport-file --file {cache} --read-only --via {via} --depth {depth} "
            f"--cache {cache} --direct {str(direct).lower()} --time {TIMED_MS}"
        )
        name = f"{via} reads, {'O_DIRECT' if direct else 'cached'}, depth {depth}"
        yield Race(name, "fio", partial(bench.own_rate, ours, "bytes"), partial(rate, theirs))


def coreutils_races(bench: Bench, folder: str) -> Iterator[Race]:
    """cp and cat use copy_file_range, if they were built against a libc that has it. Otherwise cat
    9.11 splices. cp --reflink=never reads and writes.
    """
    for via, buffer, peer in (
        ("read-write", "256K", "cp --reflink=never cached copy"),
        ("mmap", "8M", "cp --reflink=never cached copy"),
        ("sendfile", "8M", "cat cached >copy"),
        ("splice", "8M", "cat cached >copy"),
        ("copy-file-range", "1G", "cat cached >copy"),
        ("copy-file-range", "1G", "cp cached copy"),
    ):
        how = f"--via {via} --buffer {buffer} --cache as-it-is"
        ours = f"transport-file --file cached {how} --out copy"
        rates = (partial(bench.copies_a_second, script) for script in (ours, f"{folder}/{peer}"))
        yield Race(f"{via} copy", peer.split(" cached")[0], *rates)


def race(races: list[Race], rounds: int) -> list[list[float]]:
    """Ours over theirs, for each race and round. The two sides take turns at going first."""
    ratios: list[list[float]] = [[] for _ in races]
    rng = random.Random(1)
    for number in range(rounds):
        for index in rng.sample(range(len(races)), len(races)):
            sides = [races[index].ours, races[index].theirs]
            rates = {side: side() for side in (sides[::-1] if number % 2 else sides)}
            ratios[index].append(rates[sides[0]] / rates[sides[1]])
    return ratios


_PATH = click.Path(exists=True, resolve_path=True)


@click.command()
@click.option("--ipc-bench", type=_PATH, help="Its build/source folder.")
@click.option("--perf", type=_PATH, help="The perf program.")
@click.option("--fio", type=_PATH, help="The fio program.")
@click.option("--coreutils", type=_PATH, help="The folder with cp and cat.")
@click.option("--only", default="", help="Run the races whose name matches this expression.")
@click.option("--rounds", default=12, type=click.IntRange(1), show_default=True)
@click.option("--scratch", default="/var/tmp", type=_PATH, help="A folder on a disk.")
def main(only: str, rounds: int, scratch: str, **peers: str | None) -> None:
    """Race the transports against their peers. Exits with 1 if one is under 0.95x."""
    makers = {
        "ipc_bench": ipc_bench_races,
        "perf": perf_races,
        "fio": fio_races,
        "coreutils": coreutils_races,
    }
    if len(cpus := Placer.for_this_process().pool) < 2:
        raise click.ClickException("the races need two CPUs")
    with open_workspace(Path(scratch)) as space:
        bench = Bench(space, cpus)
        races = [
            entry
            for key, path in peers.items()
            for entry in (makers[key](bench, shlex.quote(path)) if path else ())
            if re.search(only, entry.name)
        ]
        if not races:
            raise click.UsageError("Name a peer, and check --only.")
        for name in ("cached", "cold"):
            bench.shell(f"transport-file --file {name} --make {FILE_SIZE}", ours=True)
        estimates = [Rule("fixed").ratio(ratios) for ratios in race(races, rounds)]
    rows = [
        (entry.name, entry.peer, str(spell_ratio(ratio)), "lags" if ratio.median < GOAL else "")
        for entry, ratio in zip(races, estimates, strict=True)
    ]
    print_table(("way", "peer", "ours over theirs (95% interval)", ""), rows, numeric=[2])
    raise SystemExit(any(ratio.median < GOAL for ratio in estimates))


if __name__ == "__main__":
    main()
