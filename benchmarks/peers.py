"""Runs other people's programs interleaved with the lab's, through the lab itself.

Peers are given as paths to programs built elsewhere. Both sides of a comparison are timed the same
way, from outside, over the same number of bytes and with start-up included.
"""

import shlex
import sys
from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path

import click

from bytelab.commands import _options
from bytelab.driver import start_run
from bytelab.experiments import catalogue
from bytelab.experiments.expand import Definition, expand
from bytelab.experiments.schema import CellSpec, ExperimentSpec
from bytelab.plan import build_plan
from bytelab.publish import show_run
from bytelab_analysis.model import Cell, Timer
from bytelab_analysis.rundir import Run
from bytelab_analysis.summary import Summary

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


def define(spec: ExperimentSpec) -> Definition:
    return expand(spec, Path(__file__), family="peers")


def fizzbuzz_races(peers: Sequence[Path]) -> Iterator[Definition]:
    """One experiment a peer and reader, so that each ratio is ours over that peer's."""
    readers: dict[str, tuple[str, Timer, str]] = {
        "pv": ("pv", "pv", "8G"),
        "read": ("pipe-read --bytes {bytes}", "wall", "2G"),
    }
    for peer in peers:
        for name, (reader, timer, size) in readers.items():
            cells = [
                CellSpec(name="peer", command=f"{shlex.quote(str(peer))} | {reader}"),
                CellSpec(name="bytelab", command=f"fizzbuzz --mode reuse | {reader}"),
            ]
            title = f"fizzbuzz-{peer.name}-{name}"
            yield define(ExperimentSpec(name=title, bytes=size, timer=timer, cell=cells))


def peer_pipeline(folder: Path, flags: str) -> str:
    write, read = (shlex.quote(str(folder / name)) for name in ("write", "read"))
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


def peer_search(folder: Path) -> Definition:
    """The peer's best flags on this machine, found the way pipe-best finds ours."""
    flags = f"{LEND} --read_with_splice --huge_page --buf_size={{size}} {{*wait}} {{*layout}}"
    spec = ExperimentSpec(
        name="peer-best",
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


def best_race(searches: Run) -> Definition:
    summary = Summary(searches)
    cells = []
    for name, experiment in (("peer", "peer-best"), ("bytelab", "pipe-best")):
        winner = summary.winner(experiment)
        if not winner or not winner.planned:
            sys.exit(f"{experiment} found no settings that run here")
        cells.append(by_bytes(winner.planned, name))
    return define(ExperimentSpec(name="best", bytes=BEST_BYTES, timer="wall", cell=cells))


@click.command()
@click.option(
    "--fizzbuzz",
    multiple=True,
    type=click.Path(exists=True, dir_okay=False, resolve_path=True, path_type=Path),
    help="A FizzBuzz program that writes without end. Repeat it for each peer.",
)
@click.option(
    "--pipes-speed-test",
    type=click.Path(exists=True, file_okay=False, resolve_path=True, path_type=Path),
    help="The folder with its built `write` and `read`.",
)
@click.option(
    "--out", required=True, type=click.Path(path_type=Path), help="A folder for the runs."
)
@_options.rounds
@_options.cpus
def main(
    fizzbuzz: tuple[Path, ...],
    pipes_speed_test: Path | None,
    out: Path,
    rounds: int | None,
    cpus: list[int],
) -> None:
    """Race the lab's workloads against their peers."""

    def measure(definitions: list[Definition], name: str) -> Run:
        return start_run(replace(build_plan(definitions, rounds or 20), cpus=cpus), out / name)

    races = list(fizzbuzz_races(fizzbuzz))
    if pipes_speed_test:
        searches = [*catalogue.resolve(["pipe-best"]), peer_search(pipes_speed_test)]
        searched = measure(searches, "searches")
        show_run(searched)
        races += [*ladder_races(pipes_speed_test), best_race(searched)]
    if not races:
        raise click.UsageError("Name a peer with --fizzbuzz or --pipes-speed-test.")
    sys.exit(show_run(measure(races, "races")))


if __name__ == "__main__":
    main()
