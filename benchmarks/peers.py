"""Runs other people's programs interleaved with the lab's, through the lab itself.

Peers are given as paths to programs built elsewhere. Both sides of a comparison are timed the same
way. After each run's tables come the ratios that have a target; the status is 1 if one misses it.
"""

import statistics
import sys
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field, replace
from pathlib import Path

import click
import peer_races as races

from bytelab.commands import _options
from bytelab.commands._publish import show_run
from bytelab.driver import start_run
from bytelab.experiments.expand import Definition
from bytelab.host.placement import Placer
from bytelab.plan import build_plan
from bytelab_analysis.summary import Result, Summary, compare
from bytelab_analysis.wording.ratios import spell_ratio

PROGRAM = click.Path(exists=True, dir_okay=False, path_type=Path)


@dataclass
class Meeting:
    """The runs of one invocation, and how the ratios met their targets."""

    out: Path
    rounds: int
    cpus: list[int]
    lines: list[str] = field(default_factory=list)
    missed: bool = False

    def run(self, definitions: list[Definition], name: str, rounds: int = 0) -> Summary:
        plan = build_plan(definitions, rounds or self.rounds)
        run = start_run(replace(plan, cpus=self.cpus), self.out / name)
        show_run(run)
        return Summary(run)

    def require(self, ours: Result, theirs: Result, target: float | None) -> None:
        comparison = compare(ours, theirs)
        line = f"{ours.experiment}: {ours.name} over {theirs.name}: "
        line += str(spell_ratio(comparison.ratio)) if comparison else "not measured"
        if target:
            met = bool(comparison and comparison.ratio.median >= target)
            line += f"; the target is {target}{'' if met else ': MISSED'}"
            self.missed |= not met
        self.lines.append(line)


def results(summary: Summary, experiment: str) -> dict[str, Result]:
    return {result.name: result for result in summary.select(experiment) if not result.control}


def race_fizzbuzz(meeting: Meeting, peers: list[Path], earlier: Path | None, ms: int) -> None:
    """A peer does not place its own threads, so it also runs on the CPU that the reader leaves."""
    own_cpu, reader_cpu = Placer.for_this_process(meeting.cpus).place("best-2", 1, 2)[0]
    rivals = {f"{n}-{peer.name}": races.quoted(peer) for n, peer in enumerate(peers, 1)}
    apart = {f"{name}-apart": f"taskset -c {own_cpu} {peer}" for name, peer in rivals.items()}
    constant = races.constant_writers(own_cpu, reader_cpu)
    writers = {mode: f"fizzbuzz --mode {mode}" for mode in ("reuse", "safe")}
    writers |= {f"{mode}-one-thread": f"{writer} --threads 1" for mode, writer in writers.items()}
    if earlier:
        writers |= {
            f"earlier-{m}": f"{races.quoted(earlier)} --mode {m}" for m in ("reuse", "safe")
        }
    definitions = races.fizzbuzz_races(writers | rivals | apart | constant, ms, reader_cpu)
    summary = meeting.run(list(definitions), "fizzbuzz")
    for reader in races.FIZZBUZZ_READERS:
        found = results(summary, f"into-{reader}")
        targets = (1.3, 0.8) if reader == "splice" else (0.97, None)
        for mode, target in zip(("reuse", "safe"), targets, strict=True):
            for group in filter(None, (rivals, apart)):
                meeting.require(found[mode], fastest(found, group), target)
            meeting.require(found[mode], found[f"{mode}-one-thread"], 0.97)
            if earlier:
                meeting.require(found[mode], found[f"earlier-{mode}"], None)
            meeting.require(found[mode], fastest(found, constant), None)


def fastest(found: Mapping[str, Result], names: Iterable[str]) -> Result:
    cells = (found[name] for name in names)
    return max(cells, key=lambda cell: statistics.median(cell.speeds.values() or [0]))


def race_settings(meeting: Meeting, modes: tuple[str, ...]) -> None:
    has_avx512 = "avx512bw" in Path("/proc/cpuinfo").read_text()
    isas = ["auto", "avx2"] if has_avx512 else ["auto"]
    searches = [
        races.settings_search(mode, isa, masks=has_avx512 and isa == "auto")
        for mode in modes
        for isa in isas
    ]
    summary = meeting.run(searches, "settings")
    for experiment in summary.experiments:
        finalists = results(summary, experiment)
        default = finalists.pop("default")
        for forced in finalists.values():
            meeting.require(default, forced, 0.97)


def race_best(meeting: Meeting, pipes_speed_test: Path | None, yeses: list[Path]) -> None:
    ours = list(races.own_searches())
    theirs = [races.yes_search(f"yes-{n}", program) for n, program in enumerate(yeses, 1)]
    if pipes_speed_test:
        theirs.append(races.pipes_speed_test_search(pipes_speed_test))
    names = [definition.experiment.name for definition in ours + theirs]
    searched = meeting.run(ours + theirs, "searches", min(meeting.rounds, 6))
    best = results(meeting.run([races.best_race(searched, names)], "best"), "best")
    for rival in names[len(ours) :]:
        meeting.require(best[names[0]], best[rival], 1.0 if rival.startswith("yes") else 1.1)
        meeting.require(best[names[1]], best[rival], None)


def race_ladder(meeting: Meeting, pipes_speed_test: Path) -> None:
    summary = meeting.run(list(races.ladder_races(pipes_speed_test)), "ladder")
    for experiment in summary.experiments:
        rung = results(summary, experiment)
        meeting.require(rung["bytelab"], rung["peer"], 0.95)


@click.command()
@click.option(
    "--fizzbuzz",
    multiple=True,
    type=PROGRAM,
    help="A FizzBuzz program that writes without end. Repeat it for each peer.",
)
@click.option("--earlier", type=PROGRAM, help="An earlier build of the lab's own fizzbuzz.")
@click.option("--ms", default=1000, show_default=True, help="How long each FizzBuzz runs.")
@click.option(
    "--settings",
    multiple=True,
    type=click.Choice(list(races.RINGS)),
    help="Race this mode's own tuning against the settings that flags can force.",
)
@click.option(
    "--pipes-speed-test",
    type=click.Path(exists=True, file_okay=False, resolve_path=True, path_type=Path),
    help="The folder with its built `write` and `read`.",
)
@click.option("--no-ladder", is_flag=True, help="Race only its best flags, and not each rung.")
@click.option("--yes", multiple=True, type=PROGRAM, help="A `yes`. Repeat it for each peer.")
@click.option(
    "--out", required=True, type=click.Path(path_type=Path), help="A folder for the runs."
)
@_options.rounds
@_options.cpus
def main(
    fizzbuzz: tuple[Path, ...],
    earlier: Path | None,
    ms: int,
    settings: tuple[str, ...],
    pipes_speed_test: Path | None,
    no_ladder: bool,
    yes: tuple[Path, ...],
    out: Path,
    rounds: int | None,
    cpus: list[int],
) -> None:
    """Race the lab's workloads against their peers."""
    meeting = Meeting(out, rounds or 20, cpus)
    if fizzbuzz or earlier:
        peers = [peer.absolute() for peer in fizzbuzz]
        race_fizzbuzz(meeting, peers, earlier and earlier.absolute(), ms)
    if settings:
        race_settings(meeting, settings)
    if pipes_speed_test or yes:
        race_best(meeting, pipes_speed_test, [program.absolute() for program in yes])
    if pipes_speed_test and not no_ladder:
        race_ladder(meeting, pipes_speed_test)
    if not meeting.lines:
        raise click.UsageError("Name a peer with --fizzbuzz, --yes or --pipes-speed-test.")
    print("", *meeting.lines, sep="\n")
    sys.exit(meeting.missed)


if __name__ == "__main__":
    main()
