"""The experiments that peers.py runs."""

import shlex
import sys
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from pathlib import Path

from bytelab.experiments import catalogue
from bytelab.experiments.expand import Definition, expand
from bytelab.experiments.schema import CellSpec, ExperimentSpec
from bytelab_analysis.model import Cell, Params, Value
from bytelab_analysis.summary import Summary

HERE = Path(__file__).resolve().parent
# pipes-speed-test's flags for each rung of pipe-ladder, and enough bytes to dwarf start-up.
LEND = "--write_with_vmsplice"
RUNGS = {
    "write-read": ("", "256M"),
    "vmsplice-read": (LEND, "1G"),
    "vmsplice-splice": (f"{LEND} --read_with_splice", "2G"),
    "huge-pages": (f"{LEND} --read_with_splice --huge_page", "2G"),
    "busy-loop": (f"{LEND} --read_with_splice --huge_page --busy_loop", "16G"),
}
BEST_BYTES = "16G"
# Blocks in a batch, and batches in a ring. Some are the tuner's own candidates, and some are not.
RINGS = {
    "reuse": "10x3 11x3 8x3 6x5 5x6 3x10 2x15 1x30 10x6 5x3 3x4 3x3 2x3 1x9 1x6 1x3",
    "safe": "10x6 10x9 10x12 10x15 10x30 5x12 5x18 3x20",
}


def quoted(path: Path) -> str:
    return shlex.quote(str(path))


FIZZBUZZ_READERS = {
    "splice": "pipe-read --via splice --buffer 2M",
    "pv": quoted(HERE / "plain_pv.sh"),
    "read": "pipe-read",
}


def define(spec: ExperimentSpec) -> Definition:
    return expand(spec, Path(__file__), family="peers")


def fizzbuzz_races(writers: Mapping[str, str], ms: int, reader_cpu: int) -> Iterator[Definition]:
    """The contest's rule: each writer starts at 1 and is stopped after `ms`, tuning included.

    A writer has two CPUs, and its reader is pinned to one of them.
    """
    bounded = f"{quoted(HERE / 'for_a_time.sh')} {{ms}}"
    for name, reader in FIZZBUZZ_READERS.items():
        cells = [
            CellSpec(name=label, command=f"{bounded} {writer} | taskset -c {reader_cpu} {reader}")
            for label, writer in writers.items()
        ]
        yield define(
            ExperimentSpec(name=f"into-{name}", duration_ms=ms, placement="best-2", cell=cells)
        )


def constant_writers(own_cpu: int, reader_cpu: int) -> dict[str, str]:
    """These store nothing, so the fastest of them shows what the pipe and the reader allow."""
    writer = "pipe-write --via vmsplice --huge --buffer 1M --pipe-size 1M"
    return {
        "constant": f"taskset -c {own_cpu} {writer} --busy --backoff 1000",
        "constant-staged": f"taskset -c {own_cpu} {writer} --staged --busy --backoff 1000",
        "constant-beside-the-reader": f"taskset -c {reader_cpu} {writer}",
    }


def settings_search(mode: str, isa: str, masks: bool) -> Definition:
    """The default, against the best of the settings that flags can force."""
    writer = f"fizzbuzz --mode {mode} --isa {isa} --threads 1 --start 10000000000 --time {{ms}}"
    loops: list[Value] = ["store", "add", *(["mask256", "mask512"] if masks else [])]
    rings = (ring.split("x") for ring in RINGS[mode].split())
    forced = CellSpec(
        name="forced",
        command=f"{writer} --tune-for 0 {{*ring}} --loop {{loop}} --prefetch {{prefetch}}"
        f" --wait {{wait}} {'--renew cow' if mode == 'safe' else ''} | pv",
        matrix={
            "ring": [f"--blocks {blocks} --slots {slots}" for blocks, slots in rings],
            "loop": loops,
            "prefetch": [0, 1536],
            "wait": ["eager", "sleep"],
        },
    )
    cells = [
        CellSpec(name="default", command=f"{writer} | pv"),
        CellSpec(name="small-pipe", command=f"{writer} --pipe-size 256K | pv"),
        forced,
    ]
    return define(ExperimentSpec(name=f"settings-{mode}-{isa}", search=3, turn_ms=6, cell=cells))


def peer_pipeline(folder: Path, flags: str) -> str:
    write, read = quoted(folder / "write"), quoted(folder / "read")
    return f"{write} {flags} | {read} {flags} --bytes_to_pipe={{bytes}}"


def by_bytes(cell: Cell, name: str) -> CellSpec:
    """One of the lab's cells, made to stop after a number of bytes instead of a time."""
    command = " | ".join(map(shlex.join, cell.command)).replace("--time '@{ms}'", "--bytes {bytes}")
    return CellSpec(name=name, command=command.replace("@{", "{"), placement=cell.placement)


def ladder_races(folder: Path) -> Iterator[Definition]:
    [ladder] = catalogue.resolve(["pipe-ladder"])
    ours = {cell.name: cell for cell, _ in ladder.cells}
    for rung, (flags, size) in RUNGS.items():
        peer = CellSpec(name="peer", command=peer_pipeline(folder, flags))
        cells = [peer, by_bytes(ours[rung], "bytelab")]
        yield define(ExperimentSpec(name=f"ladder-{rung}", bytes=size, timer="wall", cell=cells))


def own_searches() -> Iterator[Definition]:
    """The cells of pipe-best that discard, and the same without wide slots, which no peer has."""
    [whole] = catalogue.resolve(["pipe-best"])
    best = replace(whole, cells=[pair for pair in whole.cells if pair[0].delivery == "discarded"])
    yield best
    name = "pipe-best-4k-slots"
    narrow = [
        (replace(cell, experiment=name), tier)
        for cell, tier in best.cells
        if cell.params["name"] != "wide-tee"
    ]
    yield Definition(replace(best.experiment, name=name), narrow)


def pipes_speed_test_search(folder: Path) -> Definition:
    """The peer's best flags on this machine, found the way pipe-best finds ours."""
    flags = f"{LEND} --read_with_splice --huge_page --buf_size={{size}} {{*wait}} {{*layout}}"
    spec = ExperimentSpec(
        name="pipes-speed-test",
        command=peer_pipeline(folder, flags),
        timer="wall",
        bytes="4G",
        search=3,
        matrix={
            "size": ["256K", "512K", "1M", "2M"],
            "wait": ["--busy_loop", "--busy_loop --poll", ""],
            "layout": ["", "--same_buffer"],
        },
    )
    return define(spec)


def yes_search(name: str, program: Path) -> Definition:
    """A `yes` has no reader of its own, so it gets the best of ours, on the best CPUs."""
    hopeless: list[Params] = [{"cpus": "same-cpu", "wait": "--busy --backoff 1000"}]
    spec = ExperimentSpec(
        name=name,
        command=f"{quoted(program)} | pipe-read --via splice --buffer 1M {{*wait}} {{*stage}}"
        " --time {ms}",
        turn_ms=3,
        settle_ms=4,
        search=3,
        placement="{cpus}",
        exclude=hopeless,
        matrix={
            "cpus": ["same-l3", "same-cpu"],
            "wait": ["", "--busy --backoff 1000"],
            "stage": ["", "--staged"],
        },
    )
    return define(spec)


def best_race(searches: Summary, names: Sequence[str]) -> Definition:
    """The winners, all timed from outside over the same bytes, with start-up included."""
    cells = []
    for name in names:
        winner = searches.winner(name)
        if not winner or not winner.planned:
            sys.exit(f"{name} found no settings that run here")
        cells.append(by_bytes(winner.planned, name))
    return define(ExperimentSpec(name="best", bytes=BEST_BYTES, timer="wall", cell=cells))
