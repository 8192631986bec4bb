"""Runs other people's programs interleaved with the lab's, through the lab itself.

Peers are given as paths to programs built elsewhere. Both sides of a comparison are timed the same
way. After each run's tables come the ratios that have a target; the status is 1 if one misses it.
"""

import sys
from dataclasses import dataclass, field, replace
from pathlib import Path

import click
import peer_races as races

from bytelab.commands import _options
from bytelab.commands._publish import show_run
from bytelab.driver import start_run
from bytelab.experiments.expand import Definition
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
    rivals = {f"{n}-{peer.name}": races.quoted(peer) for n, peer in enumerate(peers, 1)}
    writers = {mode: f"fizzbuzz --mode {mode}" for mode in ("reuse", "safe")} | rivals
    if earlier:
        writers["earlier-safe"] = f"{races.quoted(earlier)} --mode safe"
    summary = meeting.run(list(races.fizzbuzz_races(writers, ms)), "fizzbuzz")
    pv, read = results(summary, "into-pv"), results(summary, "into-read")
    for rival in rivals:
        meeting.require(pv["reuse"], pv[rival], 1.1)
        meeting.require(read["reuse"], read[rival], 1.0)
        meeting.require(pv["safe"], pv[rival], None)
    meeting.require(pv["safe"], pv["reuse"], 0.6)
    if earlier:
        meeting.require(pv["safe"], pv["earlier-safe"], None)
        meeting.require(read["safe"], read["earlier-safe"], 1.0)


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
